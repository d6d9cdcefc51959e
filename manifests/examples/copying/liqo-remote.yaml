# For the cluster that receives the copies of liqo.yaml: the account that bumper uses there.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: bumper-remote
  namespace: shop-hub
---
# All that bumper needs on the remote cluster: one such Role in each destination namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bumper-remote
  namespace: shop-hub
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bumper-remote
  namespace: shop-hub
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bumper-remote}
subjects:
  - {kind: ServiceAccount, name: bumper-remote, namespace: shop-hub}
