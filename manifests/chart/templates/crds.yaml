{{- /* Templates, because Helm neither upgrades what is in crds/ nor lets a value leave it out. */}}
{{- $copies := (.Values.config | default dict).copies | default dict }}
{{- range $name, $on := dict "configmappropagation" $copies.propagations "configrollout" (include "bumper.isStaged" .) "mirror" $copies.mirrors }}
{{- if and $on $.Values.crds.install }}
{{- $crd := printf "files/crds/%s.yaml" $name | $.Files.Get | required "a CRD is missing from files/crds" | fromYaml }}
{{- $metadata := dict "labels" (include "bumper.labels" $ | fromYaml) }}
{{- if $.Values.crds.keep }}
  {{- $_ := set $metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- end }}
---
{{ merge $crd (dict "metadata" $metadata) | toYaml }}
{{- end }}
{{- end }}
