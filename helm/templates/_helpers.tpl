{{/* 52 characters leave room for the hash that Kubernetes adds in a pod's labels. */}}
{{- define "topicdrift.name" -}}
{{- ternary .Release.Name (print .Release.Name "-topicdrift") (contains "topicdrift" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "topicdrift.selector" -}}
app.kubernetes.io/name: topicdrift
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "topicdrift.labels" -}}
{{ include "topicdrift.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Not the bare name, which Strimzi gives to the Secret of a user called the same. */}}
{{- define "topicdrift.ownSecret" -}}
{{ include "topicdrift.name" . }}-keys
{{- end }}

{{/* Where the page's token is, as JSON, or nothing if it has none. */}}
{{- define "topicdrift.tokenRef" -}}
{{- if .Values.tokenSecret.name }}{{ toJson .Values.tokenSecret }}
{{- else if not .Values.publicPage }}{{ dict "name" (include "topicdrift.ownSecret" .) "key" "token" | toJson }}
{{- end }}
{{- end }}

{{- define "topicdrift.hashKeyRef" -}}
{{- if (.Values.hashKeySecret).name }}{{ merge (dict) .Values.hashKeySecret (dict "key" "hash-key") | toJson }}
{{- else }}{{ dict "name" (include "topicdrift.ownSecret" .) "key" "hash-key" | toJson }}
{{- end }}
{{- end }}

{{/* A value for `args` or `env`, where Kubernetes would expand $(NAME) and halve $$. */}}
{{- define "topicdrift.literal" -}}
{{- ternary . (toJson .) (kindIs "string" .) | replace "$" "$$" | replace "$${" "${" | quote -}}
{{- end }}

{{/* Variables rather than flags, so that commands run with `kubectl exec` have them too. */}}
{{- define "topicdrift.env" -}}
{{- $properties := deepCopy .Values.kafka.properties }}
{{- with .Values.kafka.brokers }}{{ $_ := set $properties "bootstrap.servers" . }}{{ end }}
{{- with .Values.schemaRegistry }}{{ $_ := set $properties "schema.registry.url" . }}{{ end }}
{{- if not (or (hasKey $properties "bootstrap.servers") .Values.kafka.propertiesSecret.name) }}
{{- fail "no broker is given: set kafka.brokers, or name a Secret with a client.properties in kafka.propertiesSecret.name" }}
{{- end -}}
- name: TOPICDRIFT_PREFIX
  value: {{ .Values.prefix | quote }}
{{- if .Values.kafka.propertiesSecret.name }}
- name: TOPICDRIFT_COMMAND_CONFIG
  value: /etc/kafka/client.properties
{{- end }}
{{- with include "topicdrift.tokenRef" . }}
- name: TOPICDRIFT_TOKEN
  valueFrom:
    secretKeyRef: {{ . }}
{{- end }}
- name: TOPICDRIFT_HASH_KEY
  valueFrom:
    secretKeyRef: {{ include "topicdrift.hashKeyRef" . }}
{{- range $key, $value := $properties }}
{{- $isSecret := regexMatch "(password|secret|user\\.info|auth\\.token|jaas\\.config|key\\.pem|keystore\\.key)$" $key }}
{{- if and $isSecret (not (contains "${" (toString $value))) }}
{{- fail (printf "kafka.properties would show %s in the pod's spec: list a Secret under `secrets`, and write ${file:/run/secrets/NAME/KEY}" $key) }}
{{- end }}
- name: TOPICDRIFT_KAFKA_{{ $key | upper | replace "." "_" }}
  value: {{ include "topicdrift.literal" $value }}
{{- end }}
{{- with .Values.env }}
{{ toYaml . }}
{{- end }}
{{- end }}
