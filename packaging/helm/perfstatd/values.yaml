image:
  repository: perfstatd # build it with packaging/Containerfile, and push it to your registry
  tag: "" # the chart's appVersion if empty
  pullPolicy: IfNotPresent
imagePullSecrets: []

port: 10370

# As in perfstatd.json(5). A change is taken up without a restart, but one that weakens a protection waits for
# `perfstatctl reload` or a restart of the pod. The chart sets listen, bus, auto_reload and cgroups.mount.
settings:
  metrics: [Essentials, topdown_memory_bound]
  waiting: true
  cgroups:
    # Containers, under either cgroup driver.
    match: ["/**/*pod*/*.scope", "/kubepods/**/pod*/*", "/**/kubepods*pod*.slice:*"]
    exclude: ["/**/crio-conmon-*"]

# A Secret with web.yml, as for node_exporter's --web.config.file, and the files that this names.
webConfig:
  secretName: ""
  tls: false # whether it turns TLS on

capabilities:
  - PERFMON # to count on every CPU
  - BPF # to count for cgroups cheaply, and to see who waits for whom
  # Nodes with kernel.perf_event_paranoid above 2, which is Debian's and Ubuntu's default, also need SYS_ADMIN.

# Only for 'perfstatctl why -p' and 'watch', and for quotas on nodes whose cpu controller is of cgroup version 1.
hostPID: false

resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}
tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
podAnnotations: {}
priorityClassName: ""

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  endpoint: {} # further fields, such as interval, tlsConfig or basicAuth
prometheusRule:
  enabled: false
  labels: {}

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
