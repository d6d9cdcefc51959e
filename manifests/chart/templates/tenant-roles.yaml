{{- /* Rights for users, not for bumper. Nothing for Mirrors: they reach every namespace. */}}
{{- $propagated := include "bumper.propagated" . | splitList " " | compact }}
{{- $isStaged := include "bumper.isStaged" . }}
{{- if and .Values.rbac.create .Values.rbac.aggregate (or $propagated $isStaged) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "bumper.globalName" . }}:edit
  labels:
    {{- include "bumper.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  {{- range $propagated }}
  - apiGroups: [bumper.dev]
    resources: [{{ . }}propagations]
    verbs: [create, delete, deletecollection, get, list, patch, update, watch]
  {{- end }}
  {{- if $isStaged }}
  - apiGroups: [bumper.dev]
    resources: [configrollouts]
    verbs: [get, list, patch, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "bumper.globalName" . }}:view
  labels:
    {{- include "bumper.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  {{- range $propagated }}
  - apiGroups: [bumper.dev]
    resources: [{{ . }}propagations]
    verbs: [get, list, watch]
  {{- end }}
  {{- if $isStaged }}
  - apiGroups: [bumper.dev]
    resources: [configrollouts]
    verbs: [get, list, watch]
  {{- end }}
{{- end }}
