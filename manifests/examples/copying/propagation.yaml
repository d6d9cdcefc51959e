# A team pulls the platform's logging settings into its own namespace, as with Knative's ConfigMapPropagation.
#
# Needs `copies: {propagations: true}` in bumper's config, and the namespaces `platform` and `team-a`.

# The platform team owns the original, and decides who may have it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: logging
  namespace: platform
  labels:
    bumper.dev/propagation: original # the consent: without it, nothing is copied
    category: logging
  annotations:
    bumper.dev/allowed-namespaces: "team-*, ops" # optional; default: every namespace
data:
  level: info
---
# The team asks for it, and gets the ConfigMap `shared-logging`: <propagation>-<source>.
# To keep a copy and edit it, remove its label bumper.dev/propagation.
apiVersion: bumper.dev/v1alpha1
kind: ConfigMapPropagation
metadata:
  name: shared
  namespace: team-a
spec:
  originalNamespace: platform
  selector: # optional; default: every original
    matchLabels:
      category: logging
  labels: # added to the copies
    example.com/cmType: logging
