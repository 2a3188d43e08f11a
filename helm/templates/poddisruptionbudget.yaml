{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "topicdrift.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "topicdrift.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  # No replica is ready while Kafka is down, which must not keep a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "topicdrift.selector" . | nindent 6 }}
{{- end }}
