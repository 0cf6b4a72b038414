{{- define "perfstatd.name" -}}
{{- ternary .Release.Name (printf "%s-perfstatd" .Release.Name) (contains "perfstatd" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "perfstatd.selector" -}}
app.kubernetes.io/name: perfstatd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root, and optionally a suffix for the name and further labels. */}}
{{- define "perfstatd.metadata" -}}
name: {{ include "perfstatd.name" .root }}{{ .suffix }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "perfstatd.selector" .root | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
  {{- with .labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
