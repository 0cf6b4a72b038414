# Alerts on perfstatd's own series. They need no recording rules, and work with any job name.
groups:
  - name: perfstatd alerts
    rules:
      # The age alone would also fire on a host whose clock is behind.
      - alert: PerfstatdSamplingStalled
        expr: |-
          timestamp(perfstatd_last_sample_timestamp_seconds) - perfstatd_last_sample_timestamp_seconds
            > 2 * perfstatd_interval_seconds + 60
          and changes(perfstatd_samples_total[3m]) == 0
          unless perfstatd_paused == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "perfstatd on {{ $labels.instance }} has stopped sampling"

      # A daemon that hangs altogether serves no series for the alert above.
      - alert: PerfstatdDown
        expr: up == 0 and on (job, instance) last_over_time(perfstatd_build_info[1d])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "perfstatd on {{ $labels.instance }} does not answer"

      - alert: PerfstatdLowCoverage
        expr: min without (metric) (perfstat_metric_coverage_ratio) < 0.1 unless perfstatd_paused == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A metric on {{ $labels.instance }} is counted {{ $value | humanizePercentage }} of the time"

      # What a host never had, such as IPC in a VM, is no fault.
      - alert: PerfstatdMetricUnavailable
        expr: |-
          perfstat_metric_available{reason!~"paused|dormant"} == 0
          and ignoring (reason) last_over_time(perfstat_metric_available{reason="ok"}[1d])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.metric }} became unavailable on {{ $labels.instance }}: {{ $labels.reason }}"

      - alert: PerfstatdReloadFailed
        expr: perfstatd_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "perfstatd on {{ $labels.instance }} refused new settings and keeps the old"

      - alert: PerfstatdCgroupsLeftOut
        expr: sum without (state) (perfstatd_cgroups{state="left_out"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "perfstatd on {{ $labels.instance }} leaves out {{ $value }} of the cgroups that match"

      - alert: PerfstatdDegraded
        expr: perfstatd_state{state="degraded"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "perfstatd on {{ $labels.instance }} is degraded; 'perfstatctl status' says why"

      - alert: PerfstatdLacksPermission
        expr: count without (metric) (perfstat_metric_available{reason="permission"} == 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "perfstatd on {{ $labels.instance }} may not count {{ $value }} of its metrics"

      # The top-down nodes below level 1 are estimates, which can leave their range on sound counters too.
      - alert: PerfstatdCountersNotTrusted
        expr: |-
          perfstatd_counters_implausible > 0
          or count without (metric, reason) ((
            perfstat_metric_available{reason="implausible", metric!~"(tma|topdown|frontend_bound|backend_bound|bad_speculation|retiring)_.+"}
            or perfstat_metric_available{reason="implausible", metric=~"(tma|topdown)_(frontend_bound|backend_bound|bad_speculation|retiring)|tma_info_.+"}
          ) == 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The counters of {{ $labels.instance }} give impossible values; run 'perfstatctl doctor'"

      # Short-lived certificates are renewed late, so it has to stay the same one, too.
      - alert: PerfstatdCertificateExpires
        expr: |-
          perfstatd_tls_certificate_expiry_timestamp_seconds - time() < 3600
          or perfstatd_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
            and perfstatd_tls_certificate_expiry_timestamp_seconds == perfstatd_tls_certificate_expiry_timestamp_seconds offset 7d
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The TLS certificate of perfstatd on {{ $labels.instance }} expires soon, or has expired"

      # A host that does next to nothing often has a high share too. This needs the metric topdown_memory_bound.
      - alert: PerfstatdHostMemoryBound
        expr: |-
          max without (pmu) (avg_over_time(perfstat_system_topdown_memory_bound_ratio[10m])) > 0.4
          and sum without (event, pmu) (rate(perfstat_system_events_total{event="cycles"}[10m])) > 1e9
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} waits for memory {{ $value | humanizePercentage }} of the time"

      # A verdict can change with each sample, so this goes by the one that held for most of the time.
      - alert: PerfstatdHostHeldUp
        expr: |-
          sum_over_time(perfstat_system_verdict{verdict=~"waiting|stolen|interrupts|disk|memory"}[15m])
          / ignoring (verdict) group_left sum without (verdict) (sum_over_time(perfstat_system_verdict[15m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The verdict on {{ $labels.instance }} is {{ $labels.verdict }}; run 'perfstatctl why' there"

      # A proxy waits for its peers when all is well, so that verdict raises no alert.
      - alert: PerfstatdServiceHeldUp
        expr: |-
          sum_over_time(perfstat_cgroup_verdict{verdict=~"stolen|interrupts|disk|memory|lock"}[15m])
          / ignoring (verdict) group_left sum without (verdict) (sum_over_time(perfstat_cgroup_verdict[15m])) > 0.5
          unless on (job, instance, cgroup) cgroup:perfstat_cgroup_names:info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The verdict on {{ $labels.cgroup }} on {{ $labels.instance }} is {{ $labels.verdict }}"

      # Each is a share of that time plus the time that it ran, and is silent while the verdict is another.
      # Where kubernetes.yml has found a pod's name, its alerts take over.
      - alert: PerfstatdServiceThrottled
        expr: |-
          (rate(perfstat_cgroup_throttled_seconds_total[5m]) > 0.05)
          / (rate(perfstat_cgroup_throttled_seconds_total[5m]) + rate(perfstat_cgroup_cpu_seconds_total[5m])) > 0.25
          unless on (job, instance, cgroup) perfstat_cgroup_verdict{verdict!="throttled"}
          unless on (job, instance, cgroup) cgroup:perfstat_cgroup_names:info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A CPU quota holds {{ $labels.cgroup }} on {{ $labels.instance }} back {{ $value | humanizePercentage }} of the time"

      - alert: PerfstatdServiceKeptWaiting
        expr: |-
          (sum without (culprit, comm) (rate(perfstat_cgroup_displaced_seconds_total[5m])) > 0.05)
          / (sum without (culprit, comm) (rate(perfstat_cgroup_displaced_seconds_total[5m])) + rate(perfstat_cgroup_cpu_seconds_total[5m])) > 0.25
          unless on (job, instance, cgroup) perfstat_cgroup_verdict{verdict!="waiting"}
          unless on (job, instance, cgroup) cgroup:perfstat_cgroup_names:info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cgroup }} on {{ $labels.instance }} waits for a CPU {{ $value | humanizePercentage }} of the time"
