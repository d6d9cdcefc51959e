{{- if and (include "bumper.pins" .) .Values.pinPolicy.install }}
{{- $version := .Values.pinPolicy.apiVersion }}
{{- range list "admissionregistration.k8s.io/v1" "admissionregistration.k8s.io/v1beta1" }}
  {{- if and (not $version) ($.Capabilities.APIVersions.Has (printf "%s/MutatingAdmissionPolicy" .)) }}{{ $version = . }}{{ end }}
{{- end }}
{{- if not $version }}
  {{- fail "rollout.pin needs MutatingAdmissionPolicy, which this cluster does not serve. Use Kubernetes 1.36, or turn its feature gate on in 1.34 or 1.35. If Helm cannot see the cluster, set pinPolicy.apiVersion" }}
{{- end }}
{{- $name := include "bumper.globalName" . }}
{{- range .Files.Get "files/pin-policy.yaml" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- $_ := set $object "apiVersion" $version }}
{{- $_ := set $object "metadata" (dict "name" $name "labels" (include "bumper.labelsWith" (list $ $object.metadata.labels) | fromYaml)) }}
{{- if $object.spec.policyName }}{{ $_ := set $object.spec "policyName" $name }}{{ end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
