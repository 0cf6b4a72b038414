{{- $health := dict "path" "/healthz" "port" "metrics" }}
{{- /* The kubelet has no client certificate, so with TLS it only connects. */}}
{{- $probe := ternary (dict "tcpSocket" (dict "port" "metrics")) (dict "httpGet" $health) .Values.webConfig.tls }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "perfstatd.metadata" (dict "root" .) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "perfstatd.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        {{- include "perfstatd.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostPID: {{ .Values.hostPID }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      tolerations: {{ toJson .Values.tolerations }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      affinity: {{ toJson .Values.affinity }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      containers:
        - name: perfstatd
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [--config, /etc/perfstatd/perfstatd.json]
          ports:
            - {name: metrics, containerPort: {{ int .Values.port }}}
          startupProbe: {{ merge (dict "periodSeconds" 2 "failureThreshold" 60) $probe | toJson }}
          readinessProbe: {{ toJson $probe }}
          livenessProbe: {{ merge (dict "periodSeconds" 20) $probe | toJson }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsUser: 0 # Kubernetes gives capabilities to no other user
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: {{ toJson .Values.capabilities }}
          volumeMounts:
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: settings, mountPath: /etc/perfstatd, readOnly: true}
            - {name: run, mountPath: /run/perfstatd}
            {{- if .Values.webConfig.secretName }}
            - {name: web-config, mountPath: /etc/perfstatd-web, readOnly: true}
            {{- end }}
      volumes:
        - name: cgroups # a container sees only its own
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: settings
          configMap: {name: {{ include "perfstatd.name" . }}}
        - name: run # the totals through a restart, and the socket for perfstatctl
          emptyDir: {medium: Memory}
        {{- with .Values.webConfig.secretName }}
        - name: web-config
          secret: {secretName: {{ quote . }}}
        {{- end }}
