# For the virtual cluster of k3k.yaml: the account that bumper uses there.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: bumper-remote
  namespace: kube-system
---
# All that bumper needs in the virtual cluster; `patch` is for the finalizer.
# If `from.namespaces` names the namespaces, a Role in each is enough.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bumper-remote
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bumper-remote
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bumper-remote}
subjects:
  - {kind: ServiceAccount, name: bumper-remote, namespace: kube-system}
