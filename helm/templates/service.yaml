apiVersion: v1
kind: Service
metadata:
  name: {{ include "topicdrift.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "topicdrift.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "topicdrift.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
