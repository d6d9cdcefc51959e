{{/* The fields of each preset in src/rule/presets that bear on rights. */}}
{{- define "bumper.presets" -}}
kubedirector:
  kinds: [{apiVersion: kubedirector.hpe.com/v1beta1, kind: KubeDirectorCluster}]
  sources: [{kind: ConfigMap}, {kind: Secret}]
workloads:
  kinds:
    - {apiVersion: apps/v1, kind: Deployment}
    - {apiVersion: apps/v1, kind: StatefulSet}
    - {apiVersion: apps/v1, kind: DaemonSet}
  podTemplate: $.spec.template
{{- end }}

{{/* The `group` and `resource` of an {apiVersion, kind, plural}. */}}
{{- define "bumper.resource" -}}
{{- $group := regexReplaceAll "/?[^/]*$" .apiVersion "" -}}
group: {{ quote $group }}, resource: {{ .plural | default (printf "%ss" (lower .kind)) | quote }}
{{- end }}

{{/*
What the config needs, as `Rights::of` in src/admin/rbac.rs has it: a list of {in, group, resource, name, verbs}.
`in` lists namespaces, and "*" is the whole cluster. Entries may overlap.
*/}}
{{- define "bumper.needs" -}}
{{- $config := include "bumper.configFields" . | fromJson }}
{{- $home := list .Release.Namespace | toJson }}
{{- $scopes := $config.namespaces | default (list "*") }}
{{- $presets := include "bumper.presets" . | fromYaml }}
{{- range kindIs "slice" $config.rules | ternary $config.rules (list (dict "preset" "kubedirector")) }}
  {{- $preset := get $presets (.preset | default "") | default dict }}
  {{- if and .preset (not $preset) }}
    {{- fail (printf "config.rules: this version has no preset `%s`" .preset) }}
  {{- end }}
  {{- range .kinds | default $preset.kinds | required "config.rules: a rule needs `kinds` or a `preset`" }}
- {in: {{ toJson $scopes }}, {{ include "bumper.resource" . }}, verbs: [get, list, watch, patch]}
- {in: {{ toJson $scopes }}, group: "", resource: events, verbs: [create]}
  {{- end }}
  {{- if or .podTemplate $preset.podTemplate }}
- {in: {{ toJson $scopes }}, group: "", resource: pods, verbs: [list, watch]}
    {{- if $config.csi }}
- {in: {{ toJson $scopes }}, group: secrets-store.csi.x-k8s.io, resource: secretproviderclasspodstatuses, verbs: [list, watch]}
    {{- end }}
  {{- end }}
  {{- $sources := kindIs "slice" .sources | ternary .sources $preset.sources | default list }}
  {{- if or .podTemplate $preset.podTemplate .annotations }}
    {{- /* A pod template or an annotation may name any source of its namespace. */}}
    {{- range .sourceKinds | default (list "ConfigMap" "Secret") }}
      {{- $sources = append $sources (dict "kind" .) }}
    {{- end }}
  {{- end }}
  {{- if not $sources }}
    {{- fail "config.rules: a rule needs `sources`, a `podTemplate` or `annotations: [bumper]`" }}
  {{- end }}
  {{- if kindIs "map" .rollout }}
    {{- /* A ConfigRollout is in the namespace of its source. */}}
    {{- $in := $scopes }}
    {{- range $sources }}{{ with .namespace }}{{ $in = append $in . }}{{ end }}{{ end }}
- {in: {{ toJson $in }}, group: bumper.dev, resource: configrollouts, verbs: [get, list, watch, create, delete]}
- {in: {{ toJson $in }}, group: bumper.dev, resource: configrollouts/status, verbs: [patch]}
    {{- if .rollout.pin }}
- {in: {{ toJson $scopes }}, group: "", resource: configmaps, verbs: [get, list, watch, create, delete]}
      {{- range .kinds | default $preset.kinds }}
        {{- $keeper := has .kind (list "StatefulSet" "DaemonSet") | ternary "controllerrevisions" "replicasets" }}
- {in: {{ toJson $scopes }}, group: apps, resource: {{ $keeper }}, verbs: [list, delete]}
        {{- if eq .kind "StatefulSet" }}
- {in: {{ toJson $scopes }}, group: "", resource: pods, verbs: [delete]}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- range $sources }}
    {{- if or (eq .kind "ConfigMap") $config.secrets }}
      {{- $in := empty .namespace | ternary $scopes (list .namespace) | toJson }}
- {in: {{ $in }}, group: "", resource: {{ lower .kind }}s, verbs: [list, watch]}
- {in: {{ $in }}, group: "", resource: events, verbs: [create]}
      {{- if eq .kind "Secret" }}
- {in: {{ $home }}, group: "", resource: secrets, verbs: [create]}
- {in: {{ $home }}, group: "", resource: secrets, name: bumper-digest-key, verbs: [get]}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if $config.namespaceSelector | default "" | trim }}
- {in: ["*"], group: "", resource: namespaces, verbs: [list, watch]}
{{- end }}
{{- /* Copying is cluster-wide, whatever `namespaces` says. */}}
{{- $copies := $config.copies | default dict }}
{{- $propagated := include "bumper.propagated" . | splitList " " | compact }}
{{- if or $propagated $copies.mirrors }}
- {in: ["*"], group: "", resource: events, verbs: [create]}
{{- end }}
{{- range $propagated }}
- {in: ["*"], group: bumper.dev, resource: {{ . }}propagations, verbs: [list, watch]}
- {in: ["*"], group: bumper.dev, resource: {{ . }}propagations/status, verbs: [patch]}
- {in: ["*"], group: "", resource: {{ . }}s, verbs: [get, list, watch, create, patch, delete]}
{{- end }}
{{- if $copies.mirrors }}
- {in: ["*"], group: bumper.dev, resource: mirrors, verbs: [list, watch, patch]}
- {in: ["*"], group: bumper.dev, resource: mirrors/status, verbs: [patch]}
- {in: ["*"], group: "", resource: namespaces, verbs: [list, watch]}
- {in: {{ $home }}, group: "", resource: secrets, verbs: [get, list, watch]}
  {{- range $copies.mirrors }}
- {in: ["*"], group: "", resource: {{ lower . }}s, verbs: [get, list, watch, create, patch, delete]}
  {{- end }}
  {{- range $copies.owners }}
- {in: ["*"], {{ include "bumper.resource" . }}, verbs: [list, watch]}
  {{- end }}
{{- end }}
{{- /* RBAC cannot limit `create` to a name. */}}
- {in: {{ $home }}, group: coordination.k8s.io, resource: leases, verbs: [create]}
- {in: {{ $home }}, group: coordination.k8s.io, resource: leases, name: bumper, verbs: [get, patch]}
{{- end }}

{{/* The needs merged, as {namespace: {"group/resource/name": verbs}}, without what a cluster-wide right gives. */}}
{{- define "bumper.rights" -}}
{{- $needs := include "bumper.needs" . | fromYamlArray }}
{{- $everywhere := list }}
{{- range $need := $needs }}
  {{- if and (has "*" .in) (not .name) }}
    {{- range .verbs }}{{ $everywhere = append $everywhere (list $need.group $need.resource .) }}{{ end }}
  {{- end }}
{{- end }}
{{- $rights := dict }}
{{- range $need := $needs }}
  {{- $key := list .group .resource (.name | default "") | join "/" }}
  {{- range $namespace := .in }}
    {{- range $need.verbs }}
      {{- if or (and (eq $namespace "*") (not $need.name)) (not (has (list $need.group $need.resource .) $everywhere)) }}
        {{- $role := get $rights $namespace | default dict }}
        {{- $_ := append (get $role $key | default list) . | uniq | sortAlpha | set $role $key | set $rights $namespace }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $rights }}
{{- end }}
