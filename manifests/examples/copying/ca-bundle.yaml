# One key of a ConfigMap and of a Secret goes to every namespace with the label example.com/trust=internal, now and
# later. With the `workloads` preset, each Deployment that follows a copy is rolled once when that key changes.
#
# Needs `copies: {mirrors: [ConfigMap, Secret]}` in bumper's config.

apiVersion: bumper.dev/v1alpha1
kind: Mirror
metadata:
  name: ca-bundle
spec:
  kind: ConfigMap
  from:
    namespaces: [platform]
    names: [ca-bundle]
  to:
    namespaceSelector: # it may match `platform` too: a source is never copied onto itself
      matchLabels:
        example.com/trust: internal
  keys: [ca.crt] # a change to any other key writes nothing
---
apiVersion: bumper.dev/v1alpha1
kind: Mirror
metadata:
  name: issuer-ca
spec:
  kind: Secret
  from:
    namespaces: [platform] # not bumper's own namespace, whose Secrets are never copied
    names: [issuer]
  to:
    namespaceSelector:
      matchLabels:
        example.com/trust: internal
  keys: [ca.crt] # tls.key stays behind, and the copy's type is Opaque
