apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bumper.metadata" . | nindent 2 }}
    app.kubernetes.io/component: config
data:
  config.yaml: |
    {{- include "bumper.config" . | nindent 4 }}
