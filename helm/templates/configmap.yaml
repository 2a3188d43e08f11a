{{- range $name, $receiver := .Values.config.receivers }}
{{- $secret := dig "pagerduty" "routing_key" (dig "slack" "url" "${}" $receiver) $receiver | toString }}
{{- if not (contains "${" $secret) }}
{{- fail (printf "the receiver %s would show its secret in a ConfigMap: list a Secret under `secrets`, and write ${file:/run/secrets/NAME/KEY}" $name) }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "topicdrift.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "topicdrift.labels" . | nindent 4 }}
data:
  # Files apply in the order of their names, and this one comes first.
  00-chart.yaml: | {{- toYaml .Values.config | nindent 4 }}
