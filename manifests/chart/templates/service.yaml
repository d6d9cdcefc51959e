{{- $annotations := deepCopy (.Values.service.annotations | default dict) }}
{{- if .Values.service.scrapeAnnotations }}
{{- $_ := merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080") }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "bumper.metadata" . | nindent 2 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    {{- include "bumper.selector" . | nindent 4 }}
  {{- /* The metrics of a replica that is not ready say why. */}}
  publishNotReadyAddresses: true
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
