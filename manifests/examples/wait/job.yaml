apiVersion: batch/v1
kind: Job
metadata:
  name: bumper-wait
  annotations:
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
    # A Job's template cannot be changed, so Flux has to replace the Job.
    kustomize.toolkit.fluxcd.io/force: enabled
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: bumper-wait
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: wait
          image: bumper
          args:
            - wait
            - --config=/etc/bumper/config.yaml
            - --selector=app.kubernetes.io/name=web # your workloads; the Job fails if none matches
            - --timeout=4m
          volumeMounts: [{name: config, mountPath: /etc/bumper}]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: config
          configMap: {name: bumper-wait}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: bumper-wait
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bumper-wait
rules:
  - {apiGroups: [""], resources: [configmaps, pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [bumper.dev], resources: [configrollouts], verbs: [list, watch]}
  # With `secrets: true`, add this rule. Without it, the wait fails for a workload that follows a Secret.
  # - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bumper-wait
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bumper-wait}
subjects:
  - {kind: ServiceAccount, name: bumper-wait}
