apiVersion: v1
kind: Service
metadata:
  {{- include "perfstatd.metadata" (dict "root" .) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # so that a daemon which hangs shows as down, and does not vanish
  selector:
    {{- include "perfstatd.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ int .Values.port }}, targetPort: metrics}
