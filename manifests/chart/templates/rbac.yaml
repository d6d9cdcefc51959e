{{- if .Values.rbac.create }}
{{- range $namespace, $rules := include "bumper.rights" . | fromJson }}
{{- $kind := eq $namespace "*" | ternary "ClusterRole" "Role" }}
{{- $name := include (eq $namespace $.Release.Namespace | ternary "bumper.name" "bumper.globalName") $ }}
{{- $metadata := dict "name" $name "labels" (include "bumper.labels" $ | fromYaml) }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range $key, $verbs := $rules }}
  {{- $parts := splitList "/" $key }}
  - apiGroups: [{{ index $parts 0 | quote }}]
    resources: [{{ slice $parts 1 (sub (len $parts) 1) | join "/" | quote }}]
    {{- with last $parts }}
    resourceNames: [{{ quote . }}]
    {{- end }}
    verbs: [{{ join ", " $verbs }}]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "bumper.account" $ | quote }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
{{- end }}
