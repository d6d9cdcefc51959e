{{- define "bumper.name" -}}
{{- $chart := .Values.nameOverride | default "bumper" -}}
{{- $name := contains $chart .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $chart) -}}
{{- .Values.fullnameOverride | default ($name | trunc 63 | trimSuffix "-") -}}
{{- end }}

{{/* For objects outside the release's namespace. A namespace holds no dot, so no two installs share one. */}}
{{- define "bumper.globalName" -}}
{{ include "bumper.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "bumper.account" -}}
{{ .Values.serviceAccount.name | default (include "bumper.name" .) }}
{{- end }}

{{/* No value changes this: a Deployment's selector is immutable, and the commands find an install by this name. */}}
{{- define "bumper.selector" -}}
app.kubernetes.io/name: bumper
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "bumper.labels" -}}
{{ include "bumper.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- with include "bumper.commonLabels" . | fromYaml }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The user's labels for every object, without those that the chart sets itself. */}}
{{- define "bumper.commonLabels" -}}
{{- $labels := deepCopy (.Values.commonLabels | default dict) }}
{{- range list "name" "instance" "version" "managed-by" "component" }}
{{- $_ := printf "app.kubernetes.io/%s" . | unset $labels }}
{{- end }}
{{- toYaml $labels }}
{{- end }}

{{/* Takes a list of the root context and one object's own labels, which win over the common ones. */}}
{{- define "bumper.labelsWith" -}}
{{ mergeOverwrite (include "bumper.labels" (first .) | fromYaml) (last . | default dict) | toYaml }}
{{- end }}

{{- define "bumper.image" -}}
{{- $repository := .Values.image.repository }}
{{- with (.Values.global | default dict).imageRegistry }}
  {{- /* The first part of a repository is a registry if it has a dot or a port, or is localhost. */}}
  {{- $path := regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $repository "" }}
  {{- $repository = printf "%s/%s" (trimSuffix "/" .) $path }}
{{- end }}
{{- if .Values.image.digest }}
  {{- printf "%s@%s" $repository .Values.image.digest }}
{{- else }}
  {{- printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- end }}
{{- end }}

{{/* Ends with the labels, so that a caller can add its own. */}}
{{- define "bumper.metadata" -}}
name: {{ include "bumper.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "bumper.labels" . | nindent 2 }}
{{- end }}

{{/* The config file that the pods read. */}}
{{- define "bumper.config" -}}
{{ .Values.configText | default (.Values.config | default dict | toYaml) | trimSuffix "\n" }}
{{- end }}

{{/* The config as JSON, from which the chart derives the rights, the CRDs and the volumes. */}}
{{- define "bumper.configFields" -}}
{{- $config := .Values.config | default dict }}
{{- with .Values.configText }}
  {{- if $config }}{{ fail "give `config` or `configText`, not both" }}{{ end }}
  {{- $config = fromYaml . }}
  {{- with $config.Error }}{{ fail (printf "configText is not a valid config: %s" .) }}{{ end }}
  {{- /* The schema does not reach into text, so this checks what Helm could misread and then grant rights for. */}}
  {{- $namespaces := $config.namespaces | default list }}
  {{- range $config.rules }}{{ range .sources }}
    {{- if not (kindIs "invalid" .namespace) }}{{ $namespaces = append $namespaces .namespace }}{{ end }}
  {{- end }}{{ end }}
  {{- range $namespaces }}
    {{- if not (and (kindIs "string" .) (regexMatch "^[a-z0-9][-a-z0-9]*$" (toString .))) }}
      {{- fail (printf "configText: Helm reads a namespace as `%v`; write a valid name, in quotes" .) }}
    {{- end }}
  {{- end }}
  {{- $copies := $config.copies | default dict }}
  {{- $flags := list $config.secrets $config.csi $copies.propagations $copies.secretPropagations }}
  {{- range $config.rules }}{{ $flags = append $flags (.rollout | default dict).pin }}{{ end }}
  {{- range $flags }}
    {{- if kindIs "string" . }}{{ fail (printf "configText: write true or false, without quotes, instead of %q" .) }}{{ end }}
  {{- end }}
{{- end }}
{{- toJson $config }}
{{- end }}

{{/* This is empty unless a rule has `rollout`. `rollout: {}` counts, though a template takes an empty map for false. */}}
{{- define "bumper.isStaged" -}}
{{- range (include "bumper.configFields" . | fromJson).rules }}{{ if kindIs "map" .rollout }}true{{ end }}{{ end }}
{{- end }}

{{/* The kinds that propagations may copy, in lower case and with spaces between them. */}}
{{- define "bumper.propagated" -}}
{{- $copies := (include "bumper.configFields" . | fromJson).copies | default dict }}
{{- if $copies.propagations }}configmap {{ end }}{{ if $copies.secretPropagations }}secret{{ end }}
{{- end }}

{{/* This is empty unless a rule has `rollout.pin`. */}}
{{- define "bumper.pins" -}}
{{- range (include "bumper.configFields" . | fromJson).rules }}{{ if (.rollout | default dict).pin }}true{{ end }}{{ end }}
{{- end }}

{{/* The sources of a projected volume that provide each file of the form /etc/bumper/notify/SECRET/KEY or
/etc/bumper/prometheus/SECRET/KEY that the config names. */}}
{{- define "bumper.secretFiles" -}}
{{- $files := list }}
{{- range (include "bumper.configFields" . | fromJson).notify }}
{{- $files = concat $files (list .urlFile (.signingKeyFile | default "")) }}
{{- end }}
{{- with (include "bumper.configFields" . | fromJson).prometheus }}
{{- $files = concat $files (list (.tokenFile | default "") (.caFile | default "")) }}
{{- end }}
{{- range $file := uniq $files }}
{{- if contains "://" $file }}
{{- fail "config.notify must name files, such as /etc/bumper/notify/SECRET/KEY; keep the URL in that Secret" }}
{{- else if regexMatch "^/etc/bumper/(notify|prometheus)/[^/]+/[^/]+$" $file }}
- secret:
    name: {{ dir $file | base | quote }}
    {{- /* Without the Secret, bumper still bumps, and says that it cannot read the file. */}}
    optional: true
    items:
      - key: {{ base $file | quote }}
        path: {{ trimPrefix "/etc/bumper/" $file | quote }}
{{- end }}
{{- end }}
{{- end }}
