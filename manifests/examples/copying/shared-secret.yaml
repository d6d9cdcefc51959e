# The platform team shares a Secret, and a team pulls it into its own namespace. It needs
# `copies: {secretPropagations: true}` in bumper's config.
apiVersion: v1
kind: Secret
metadata:
  name: database
  namespace: platform
  labels:
    bumper.dev/propagation: original
  annotations:
    bumper.dev/allowed-namespaces: team-a
stringData:
  url: postgres://db.platform/shop
  password: change-me
---
apiVersion: bumper.dev/v1alpha1
kind: SecretPropagation
metadata:
  name: shop-database
  namespace: team-a
spec:
  from: {namespace: platform, name: database}
