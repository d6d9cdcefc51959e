apiVersion: v2
name: bumper
description: Bumps a counter on whatever depends on a changed ConfigMap or Secret
type: application
# The CRDs' validation rules need 1.25. The `-0` admits versions with a suffix, such as v1.31.2-eks-7f9249a.
kubeVersion: ">=1.25.0-0"
version: 0.3.0
appVersion: 0.3.0
