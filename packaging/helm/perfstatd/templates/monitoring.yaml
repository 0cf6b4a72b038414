{{- if .Values.serviceMonitor.enabled }}
{{- /* A host goes by its node's name. The names of our own pod would pass for those of what is measured. */}}
{{- $relabelings := list (dict "action" "replace" "sourceLabels" (list "__meta_kubernetes_pod_node_name") "targetLabel" "instance") (dict "action" "labeldrop" "regex" "namespace|pod|container") }}
{{- $endpoint := dict "port" "metrics" "scheme" (ternary "https" "http" .Values.webConfig.tls) "relabelings" $relabelings }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "perfstatd.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "perfstatd.selector" . | nindent 6 }}
  endpoints:
    - {{ mergeOverwrite $endpoint .Values.serviceMonitor.endpoint | toJson }}
{{- end }}

{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "perfstatd.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    {{- range $path, $_ := .Files.Glob "prometheus/*.yml" }}
    {{- ($.Files.Get $path | fromYaml).groups | toYaml | nindent 4 }}
    {{- end }}
{{- end }}

{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "grafana/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "perfstatd.metadata" (dict "root" $ "suffix" (printf "-%s" (base $path | trimSuffix ".json")) "labels" $.Values.dashboards.labels) | nindent 2 }}
data:
  perfstatd-{{ base $path }}: {{ $.Files.Get $path | quote }}
{{- end }}
{{- end }}
