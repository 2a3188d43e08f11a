apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "topicdrift.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "topicdrift.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "topicdrift.name" . }}
  # Replicas need no order, and one that a bad setting keeps from starting must not block the upgrade that mends it.
  podManagementPolicy: Parallel
  # The volumes are only caches.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  selector:
    matchLabels: {{- include "topicdrift.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "topicdrift.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "topicdrift.selector" . | nindent 20 }}
      {{- end }}
      containers:
        - name: topicdrift
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/topicdrift
            - --data-dir=/var/lib/topicdrift/data
            - --listen=0.0.0.0:8080
            {{- if not .Values.tokenSecret.name }}
            - {{ if .Values.publicPage }}--public-page{{ else }}--public-metrics{{ end }}
            {{- end }}
            - --log-format={{ .Values.logFormat }}
            {{- range .Values.topics }}
            - {{ print "--topic=" . | include "topicdrift.literal" }}
            {{- end }}
            {{- range .Values.exclude }}
            - {{ print "--exclude=" . | include "topicdrift.literal" }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{- include "topicdrift.env" . | nindent 12 }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # A failure's cause and remedy then show in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/topicdrift}
            - {name: scratch, mountPath: /tmp}
            - {name: config, mountPath: /etc/topicdrift, readOnly: true}
            {{- if .Values.kafka.propertiesSecret.name }}
            - {name: properties, mountPath: /etc/kafka, readOnly: true}
            {{- end }}
            {{- range $index, $name := .Values.secrets }}
            - {name: secret-{{ $index }}, mountPath: /run/secrets/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        - name: scratch
          emptyDir: {}
        - name: config
          projected:
            sources:
              {{- range prepend .Values.configMaps (include "topicdrift.name" .) }}
              - configMap: {name: {{ quote . }}}
              {{- end }}
        {{- with .Values.kafka.propertiesSecret }}
        {{- if .name }}
        - name: properties
          secret:
            secretName: {{ quote .name }}
            items:
              - {key: {{ quote .key }}, path: client.properties}
        {{- end }}
        {{- end }}
        {{- range $index, $name := .Values.secrets }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ quote $name }}}
        {{- end }}
  {{- if not .Values.persistence.enabled }}
        - name: data
          emptyDir: {sizeLimit: {{ .Values.persistence.size }}}
  {{- else }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.persistence.size }}}
  {{- end }}
