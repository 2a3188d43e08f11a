{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "topicdrift.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (include "topicdrift.labels" . | fromYaml) .Values.serviceMonitor.additionalLabels | toYaml | nindent 4 }}
spec:
  # The alert rules expect the job `topicdrift`, whatever the release is called.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "topicdrift.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with include "topicdrift.tokenRef" . }}
      authorization:
        credentials: {{ . }}
      {{- end }}
{{- end }}
