{{- $own := dict "listen" (printf ":%d" (int .Values.port)) "bus" "none" "auto_reload" true "cgroups" (dict "mount" "/host/sys/fs/cgroup") }}
{{- if .Values.webConfig.secretName }}
{{- $_ := set $own "web_config_file" "/etc/perfstatd-web/web.yml" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "perfstatd.metadata" (dict "root" .) | nindent 2 }}
data:
  perfstatd.json: |
    {{- mergeOverwrite (deepCopy (.Values.settings | default dict)) $own | toPrettyJson | nindent 4 }}
