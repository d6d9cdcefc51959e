apiVersion: v1
kind: ServiceAccount
metadata:
  name: watcher
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: watcher
rules:
  - {apiGroups: [watcher.example.com], resources: [apps], resourceNames: [greeter], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [greeter], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: watcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: watcher}
subjects:
  - {kind: ServiceAccount, name: watcher}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: watcher
spec:
  selector:
    matchLabels: {app: watcher}
  template:
    metadata:
      labels: {app: watcher}
    spec:
      serviceAccountName: watcher
      terminationGracePeriodSeconds: 1 # it has no state to save
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: watcher
          image: localhost/watcher-tools:local
          command: [sh, /script/watch.sh, greeter]
          env:
            - {name: HOME, value: /cache} # kubectl keeps discovery there
          volumeMounts:
            - {name: script, mountPath: /script}
            - {name: cache, mountPath: /cache}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: script, configMap: {name: watcher}}
        - {name: cache, emptyDir: {}}
