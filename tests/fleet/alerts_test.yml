# For promtool test rules. Each instance is named for its story.
rule_files: [../../packaging/prometheus/alerts.yml, ../../packaging/prometheus/kubernetes.yml]
evaluation_interval: 1m
tests:
  - name: sampling stalled
    interval: 1m
    input_series:
      - {series: 'perfstatd_last_sample_timestamp_seconds{instance="stalled"}', values: 0+60x5 300x14 1200+60x5}
      - {series: 'perfstatd_samples_total{instance="stalled"}', values: 0+60x5 300x14 301+60x5}
      - {series: 'perfstatd_interval_seconds{instance="stalled"}', values: 1x30}
      - {series: 'perfstatd_paused{instance="stalled"}', values: 0x30}
      - {series: 'perfstatd_last_sample_timestamp_seconds{instance="paused"}', values: 0x30}
      - {series: 'perfstatd_samples_total{instance="paused"}', values: 1x30}
      - {series: 'perfstatd_interval_seconds{instance="paused"}', values: 1x30}
      - {series: 'perfstatd_paused{instance="paused"}', values: 1x30}
      - {series: 'perfstatd_last_sample_timestamp_seconds{instance="clock behind"}', values: -900+60x30}
      - {series: 'perfstatd_samples_total{instance="clock behind"}', values: 0+60x30}
      - {series: 'perfstatd_interval_seconds{instance="clock behind"}', values: 1x30}
      - {series: 'perfstatd_last_sample_timestamp_seconds{instance="hourly"}', values: 0x30}
      - {series: 'perfstatd_samples_total{instance="hourly"}', values: 1x30}
      - {series: 'perfstatd_interval_seconds{instance="hourly"}', values: 3600x30}
    alert_rule_test:
      - {eval_time: 7m, alertname: PerfstatdSamplingStalled}
      - eval_time: 15m
        alertname: PerfstatdSamplingStalled
        exp_alerts:
          - exp_labels: {instance: stalled, severity: warning}
            exp_annotations: {summary: perfstatd on stalled has stopped sampling}
      - {eval_time: 24m, alertname: PerfstatdSamplingStalled}

  - name: down
    interval: 1m
    input_series:
      - {series: 'up{job="a",instance="hung"}', values: 1 1 0x20}
      - {series: 'perfstatd_build_info{job="a",instance="hung",version="1"}', values: 1 1 stale}
      - {series: 'up{job="b",instance="another exporter"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: PerfstatdDown}
      - eval_time: 15m
        alertname: PerfstatdDown
        exp_alerts:
          - exp_labels: {job: a, instance: hung, severity: warning}
            exp_annotations: {summary: perfstatd on hung does not answer}

  - name: low coverage
    interval: 1m
    input_series:
      - {series: 'perfstat_metric_coverage_ratio{instance="crowded",metric="ipc"}', values: 0.05x20}
      - {series: 'perfstat_metric_coverage_ratio{instance="crowded",metric="other"}', values: 0.08x20}
      - {series: 'perfstat_metric_coverage_ratio{instance="multiplexed",metric="ipc"}', values: 0.3x20}
      - {series: 'perfstat_metric_coverage_ratio{instance="paused",metric="ipc"}', values: 0x20}
      - {series: 'perfstatd_paused{instance="paused"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: PerfstatdLowCoverage}
      - eval_time: 20m
        alertname: PerfstatdLowCoverage
        exp_alerts:
          - exp_labels: {instance: crowded, severity: warning}
            exp_annotations: {summary: A metric on crowded is counted 5% of the time}

  - name: a metric became unavailable
    interval: 1m
    input_series:
      - {series: 'perfstat_metric_available{instance="lost",metric="ipc",reason="ok"}', values: 1 1 stale _x19 1x5}
      - {series: 'perfstat_metric_available{instance="lost",metric="ipc",reason="starved"}', values: _ _ 0x19 stale}
      - {series: 'perfstat_metric_available{instance="paused",metric="ipc",reason="ok"}', values: 1 1 stale}
      - {series: 'perfstat_metric_available{instance="paused",metric="ipc",reason="paused"}', values: _ _ 0x25}
      - {series: 'perfstat_metric_available{instance="vm",metric="ipc",reason="no_pmu"}', values: 0x25}
      - {series: 'perfstat_metric_available{instance="vm",metric="other",reason="ok"}', values: 1x25}
    alert_rule_test:
      - {eval_time: 5m, alertname: PerfstatdMetricUnavailable}
      - eval_time: 20m
        alertname: PerfstatdMetricUnavailable
        exp_alerts:
          - exp_labels: {instance: lost, metric: ipc, reason: starved, severity: warning}
            exp_annotations: {summary: "ipc became unavailable on lost: starved"}
      - {eval_time: 24m, alertname: PerfstatdMetricUnavailable}

  - name: a failed reload
    interval: 1m
    input_series:
      - {series: 'perfstatd_config_last_reload_successful{instance="typo"}', values: 1 0x10 1x5}
      - {series: 'perfstatd_config_last_reload_successful{instance="mended at once"}', values: 1 0 1x15}
    alert_rule_test:
      - {eval_time: 1m, alertname: PerfstatdReloadFailed}
      - eval_time: 10m
        alertname: PerfstatdReloadFailed
        exp_alerts:
          - exp_labels: {instance: typo, severity: warning}
            exp_annotations: {summary: perfstatd on typo refused new settings and keeps the old}
      - {eval_time: 15m, alertname: PerfstatdReloadFailed}

  - name: cgroups left out
    interval: 1m
    input_series:
      - {series: 'perfstatd_cgroups{instance="crowded",state="left_out"}', values: 0 7x20 0x5}
      - {series: 'perfstatd_cgroups{instance="burst",state="left_out"}', values: 0 50x3 0x22}
      - {series: 'perfstatd_cgroups{instance="burst",state="exported"}', values: 1000x27}
    alert_rule_test:
      - {eval_time: 3m, alertname: PerfstatdCgroupsLeftOut}
      - eval_time: 20m
        alertname: PerfstatdCgroupsLeftOut
        exp_alerts:
          - exp_labels: {instance: crowded, severity: warning}
            exp_annotations: {summary: perfstatd on crowded leaves out 7 of the cgroups that match}
      - {eval_time: 25m, alertname: PerfstatdCgroupsLeftOut}

  - name: services that are held up
    interval: 1m
    input_series:
      - {series: 'perfstat_cgroup_cpu_seconds_total{instance="a",cgroup="/quota"}', values: 0+12x30}
      - {series: 'perfstat_cgroup_throttled_seconds_total{instance="a",cgroup="/quota"}', values: 0+48x30}
      - {series: 'perfstat_cgroup_displaced_seconds_total{instance="a",cgroup="/quota",culprit="other"}', values: 0+1x30}
      - {series: 'perfstat_cgroup_cpu_seconds_total{instance="a",cgroup="/crowded"}', values: 0+30x30}
      - {series: 'perfstat_cgroup_throttled_seconds_total{instance="a",cgroup="/crowded"}', values: 0x30}
      - {series: 'perfstat_cgroup_displaced_seconds_total{instance="a",cgroup="/crowded",culprit="/batch"}', values: 0+24x30}
      - {series: 'perfstat_cgroup_displaced_seconds_total{instance="a",cgroup="/crowded",culprit="other"}', values: 0+6x30}
      - {series: 'perfstat_cgroup_cpu_seconds_total{instance="a",cgroup="/nearly-idle"}', values: 0+0.1x30}
      - {series: 'perfstat_cgroup_displaced_seconds_total{instance="a",cgroup="/nearly-idle",culprit="other"}', values: 0+0.5x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: PerfstatdServiceThrottled}
      - eval_time: 25m
        alertname: PerfstatdServiceThrottled
        exp_alerts:
          - exp_labels: {instance: a, cgroup: /quota, severity: warning}
            exp_annotations: {summary: A CPU quota holds /quota on a back 80% of the time}
      - eval_time: 25m
        alertname: PerfstatdServiceKeptWaiting
        exp_alerts:
          - exp_labels: {instance: a, cgroup: /crowded, severity: warning}
            exp_annotations: {summary: /crowded on a waits for a CPU 50% of the time}

  - name: the alerts follow the verdict
    interval: 1m
    input_series:
      # Its threads wake together, and queue for a CPU. Every fifth minute has another verdict.
      - {series: 'perfstat_cgroup_cpu_seconds_total{instance="a",cgroup="/db"}', values: 0+6x30}
      - {series: 'perfstat_cgroup_displaced_seconds_total{instance="a",cgroup="/db",culprit="/db"}', values: 0+24x30}
      - {series: 'perfstat_cgroup_verdict{instance="a",cgroup="/db",verdict="disk"}', values: 1x3 stale 1x3 stale 1x3 stale 1x3 stale 1x3 stale 1x3}
      - {series: 'perfstat_cgroup_verdict{instance="a",cgroup="/db",verdict="lock"}', values: _x4 1 stale _x3 1 stale _x3 1 stale _x3 1 stale _x3 1 stale}
      - {series: 'perfstat_cgroup_verdict{instance="a",cgroup="/proxy",verdict="peer"}', values: 1x30}
      - {series: 'perfstat_cgroup_cpu_seconds_total{instance="a",cgroup="/c",container_id="abc"}', values: 0+6x30}
      - {series: 'perfstat_cgroup_verdict{instance="a",cgroup="/c",container_id="abc",verdict="memory"}', values: 1x30}
      - {series: 'kube_pod_container_info{namespace="shop",pod="db-0",container="db",container_id="containerd://abc"}', values: 1x30}
      - {series: 'perfstat_system_verdict{instance="a",verdict="disk"}', values: 1x30}
      - {series: 'perfstat_system_verdict{instance="b",verdict="running"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 25m, alertname: PerfstatdServiceKeptWaiting}
      - {eval_time: 10m, alertname: PerfstatdServiceHeldUp}
      - eval_time: 25m
        alertname: PerfstatdServiceHeldUp
        exp_alerts:
          - exp_labels: {instance: a, cgroup: /db, verdict: disk, severity: warning}
            exp_annotations: {summary: The verdict on /db on a is disk}
      - eval_time: 25m
        alertname: PerfstatdContainerHeldUp
        exp_alerts:
          - exp_labels: {instance: a, cgroup: /c, container_id: abc, namespace: shop, pod: db-0, container: db, verdict: memory, severity: warning}
            exp_annotations: {summary: The verdict on shop/db-0 db is memory}
      - eval_time: 25m
        alertname: PerfstatdHostHeldUp
        exp_alerts:
          - exp_labels: {instance: a, verdict: disk, severity: warning}
            exp_annotations: {summary: "The verdict on a is disk; run 'perfstatctl why' there"}

  - name: a node that leaves the path
    interval: 1m
    input_series:
      - {series: 'perfstat_metric_available{instance="a",metric="tma_dram_bound",reason="ok"}', values: 1 1 stale}
      - {series: 'perfstat_metric_available{instance="a",metric="tma_dram_bound",reason="dormant"}', values: _ _ 0x30}
    alert_rule_test:
      - {eval_time: 25m, alertname: PerfstatdMetricUnavailable}

  - name: a host that needs care
    interval: 1m
    input_series:
      - {series: 'perfstatd_state{instance="typo",state="degraded"}', values: 1x30}
      - {series: 'perfstatd_state{instance="vm",state="degraded"}', values: 0x30}
      - {series: 'perfstatd_state{instance="vm",state="running"}', values: 1x30}
      - {series: 'perfstat_metric_available{instance="denied",metric="ipc",reason="permission"}', values: 0x30}
      - {series: 'perfstat_metric_available{instance="vm",metric="ipc",reason="no_pmu"}', values: 0x30}
      - {series: 'perfstatd_counters_implausible{instance="broken"}', values: 2x30}
      - {series: 'perfstatd_counters_implausible{instance="vm"}', values: 0x30}
      - {series: 'perfstat_metric_available{instance="estimate",metric="tma_amx_busy",reason="implausible"}', values: 0x30}
      - {series: 'perfstat_metric_available{instance="level 1",metric="tma_retiring",reason="implausible"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: PerfstatdDegraded}
      - eval_time: 20m
        alertname: PerfstatdDegraded
        exp_alerts:
          - exp_labels: {instance: typo, state: degraded, severity: warning}
            exp_annotations: {summary: "perfstatd on typo is degraded; 'perfstatctl status' says why"}
      - eval_time: 20m
        alertname: PerfstatdLacksPermission
        exp_alerts:
          - exp_labels: {instance: denied, reason: permission, severity: warning}
            exp_annotations: {summary: "perfstatd on denied may not count 1 of its metrics"}
      - eval_time: 20m
        alertname: PerfstatdCountersNotTrusted
        exp_alerts:
          - exp_labels: {instance: broken, severity: warning}
            exp_annotations: {summary: "The counters of broken give impossible values; run 'perfstatctl doctor'"}
          - exp_labels: {instance: level 1, severity: warning}
            exp_annotations: {summary: "The counters of level 1 give impossible values; run 'perfstatctl doctor'"}

  - name: certificates
    interval: 1m
    input_series:
      - {series: 'perfstatd_tls_certificate_expiry_timestamp_seconds{instance="last hour"}', values: 3000x30}
      - {series: 'perfstatd_tls_certificate_expiry_timestamp_seconds{instance="good for a day"}', values: 86400x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: PerfstatdCertificateExpires
        exp_alerts:
          - exp_labels: {instance: last hour, severity: warning}
            exp_annotations: {summary: "The TLS certificate of perfstatd on last hour expires soon, or has expired"}

  - name: memory bound
    interval: 1m
    input_series:
      - {series: 'perfstat_system_topdown_memory_bound_ratio{instance="bound"}', values: 0.62x60}
      - {series: 'perfstat_system_topdown_memory_bound_ratio{instance="usual"}', values: 0.25x60}
      - {series: 'perfstat_system_topdown_memory_bound_ratio{instance="idle"}', values: 0.7x60}
      - {series: 'perfstat_system_events_total{instance="bound",event="cycles",pmu="cpu"}', values: 0+600000000000x60}
      - {series: 'perfstat_system_events_total{instance="usual",event="cycles",pmu="cpu"}', values: 0+600000000000x60}
      - {series: 'perfstat_system_events_total{instance="idle",event="cycles",pmu="cpu"}', values: 0+600000000x60}
    alert_rule_test:
      - {eval_time: 20m, alertname: PerfstatdHostMemoryBound}
      - eval_time: 50m
        alertname: PerfstatdHostMemoryBound
        exp_alerts:
          - exp_labels: {instance: bound, severity: info}
            exp_annotations: {summary: "bound waits for memory 62% of the time"}

  - name: containers have names
    interval: 1m
    input_series:
      - {series: 'perfstat_cgroup_cpu_seconds_total{instance="a",cgroup="/c",container_id="abc",pod_uid="u"}', values: 0+12x30}
      - {series: 'perfstat_cgroup_throttled_seconds_total{instance="a",cgroup="/c",container_id="abc",pod_uid="u"}', values: 0+48x30}
      - {series: 'perfstat_cgroup_displaced_seconds_total{instance="a",cgroup="/c",container_id="abc",pod_uid="u",culprit="other"}', values: 0+12x30}
      - {series: 'kube_pod_container_info{namespace="shop",pod="db-0",container="db",container_id="containerd://abc"}', values: 1x30}
      - {series: 'kube_pod_info{namespace="shop",pod="db-0",uid="u"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 25m, alertname: PerfstatdServiceThrottled}
      - {eval_time: 25m, alertname: PerfstatdServiceKeptWaiting}
      - eval_time: 25m
        alertname: PerfstatdContainerThrottled
        exp_alerts:
          - exp_labels: {instance: a, cgroup: /c, container_id: abc, pod_uid: u, namespace: shop, pod: db-0, container: db, severity: warning}
            exp_annotations: {summary: "A CPU limit holds shop/db-0 db back 80% of the time"}
      - eval_time: 25m
        alertname: PerfstatdContainerKeptWaiting
        exp_alerts:
          - exp_labels: {instance: a, cgroup: /c, container_id: abc, pod_uid: u, namespace: shop, pod: db-0, container: db, severity: warning}
            exp_annotations: {summary: "shop/db-0 db waits for a CPU 50% of the time"}
