{{- $name := include "topicdrift.ownSecret" . }}
{{- $existing := dig "data" dict (lookup "v1" "Secret" .Release.Namespace $name) -}}
# Made once: an upgrade reads the values back from the cluster.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "topicdrift.labels" . | nindent 4 }}
  annotations:
    # What was hashed with the key stays in Kafka after an uninstall.
    helm.sh/resource-policy: keep
data:
  {{- range $key := list "token" "hash-key" }}
  {{ $key }}: {{ get $existing $key | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
