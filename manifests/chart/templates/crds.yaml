{{- /* Templates, because Helm neither upgrades what is in crds/ nor lets a value leave it out. */}}
{{- $copies := (include "bumper.configFields" . | fromJson).copies | default dict }}
{{- range $name, $on := dict "configmappropagation" $copies.propagations "configrollout" (include "bumper.isStaged" .) "mirror" $copies.mirrors "secretpropagation" $copies.secretPropagations }}
{{- if and $on $.Values.crds.install }}
{{- $crd := printf "files/crds/%s.yaml" $name | $.Files.Get | required "a CRD is missing from files/crds" | fromYaml }}
{{- $metadata := dict "labels" (include "bumper.labels" $ | fromYaml) }}
{{- $annotations := deepCopy ($.Values.crds.annotations | default dict) }}
{{- if $.Values.crds.keep }}
  {{- $_ := set $annotations "helm.sh/resource-policy" "keep" }}
  {{- /* Argo CD prunes whatever Helm's policy says, so it is told too, beside any sync options of the user's. */}}
  {{- $key := "argocd.argoproj.io/sync-options" }}
  {{- $_ := list (get $annotations $key) "Prune=false,Delete=false" | compact | join "," | set $annotations $key }}
{{- end }}
{{- with $annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
---
{{ merge $crd (dict "metadata" $metadata) | toYaml }}
{{- end }}
{{- end }}
