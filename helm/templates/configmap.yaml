apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "topicdrift.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "topicdrift.labels" . | nindent 4 }}
data:
  # Files apply in the order of their names, and this one comes first.
  00-chart.yaml: | {{- toYaml .Values.config | nindent 4 }}
