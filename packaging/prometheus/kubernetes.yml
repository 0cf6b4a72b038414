# Names for the cgroups of pods, from kube-state-metrics, and alerts that use them.
groups:
  - name: perfstatd on Kubernetes
    rules:
      # 1 for each such cgroup, with namespace, pod and, if it is a container's, container.
      - record: cgroup:perfstat_cgroup_names:info
        expr: |-
          group by (job, instance, cgroup, container_id) (perfstat_cgroup_cpu_seconds_total{container_id!=""})
            * on (container_id) group_left (namespace, pod, container)
              group by (container_id, namespace, pod, container) (
                label_replace(kube_pod_container_info{container_id!=""}, "container_id", "$1", "container_id", ".*://(.+)"))
          or on (job, instance, cgroup)
          group by (job, instance, cgroup, pod_uid) (perfstat_cgroup_cpu_seconds_total{pod_uid!=""})
            * on (pod_uid) group_left (namespace, pod)
              group by (pod_uid, namespace, pod) (label_replace(kube_pod_info, "pod_uid", "$1", "uid", "(.+)"))

      - alert: PerfstatdContainerThrottled
        expr: |-
          ((rate(perfstat_cgroup_throttled_seconds_total[5m]) > 0.05)
            / (rate(perfstat_cgroup_throttled_seconds_total[5m]) + rate(perfstat_cgroup_cpu_seconds_total[5m])) > 0.25
            unless on (job, instance, cgroup) perfstat_cgroup_verdict{verdict!="throttled"})
          * on (job, instance, cgroup) group_left (namespace, pod, container) cgroup:perfstat_cgroup_names:info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A CPU limit holds {{ $labels.namespace }}/{{ $labels.pod }} {{ $labels.container }} back {{ $value | humanizePercentage }} of the time"

      - alert: PerfstatdContainerKeptWaiting
        expr: |-
          ((sum without (culprit, comm) (rate(perfstat_cgroup_displaced_seconds_total[5m])) > 0.05)
            / (sum without (culprit, comm) (rate(perfstat_cgroup_displaced_seconds_total[5m])) + rate(perfstat_cgroup_cpu_seconds_total[5m])) > 0.25
            unless on (job, instance, cgroup) perfstat_cgroup_verdict{verdict!="waiting"})
          * on (job, instance, cgroup) group_left (namespace, pod, container) cgroup:perfstat_cgroup_names:info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} {{ $labels.container }} waits for a CPU {{ $value | humanizePercentage }} of the time"

      - alert: PerfstatdContainerHeldUp
        expr: |-
          (sum_over_time(perfstat_cgroup_verdict{verdict=~"stolen|interrupts|disk|memory|lock"}[15m])
            / ignoring (verdict) group_left sum without (verdict) (sum_over_time(perfstat_cgroup_verdict[15m])) > 0.5)
          * on (job, instance, cgroup) group_left (namespace, pod, container) cgroup:perfstat_cgroup_names:info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The verdict on {{ $labels.namespace }}/{{ $labels.pod }} {{ $labels.container }} is {{ $labels.verdict }}"
