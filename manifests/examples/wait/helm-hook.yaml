# A Helm hook: the release fails unless its workloads come to run with their ConfigMaps. docs/restarts.md has the details.
# Copy this file into the templates of your app's chart, and give that chart these values:
#
#   bumperWait:
#     image: registry.example.com/bumper:VERSION
#     config:                  # `rules` and `secrets`, as the installed bumper has them
#       rules: [{preset: workloads}]
#
# It waits for the workloads whose label app.kubernetes.io/instance is the release's name, and fails if there are none.
apiVersion: batch/v1
kind: Job
metadata:
  name: "{{ .Release.Name }}-wait"
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: "{{ .Release.Name }}-wait"
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: wait
          image: "{{ required `bumperWait.image must name the image of bumper` (.Values.bumperWait).image }}"
          args:
            - wait
            - --config=/etc/bumper/config.yaml
            - --selector=app.kubernetes.io/instance={{ .Release.Name }}
            - --timeout=4m # below Helm's own 5m, so that the log says what is unfinished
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
          configMap: {name: "{{ .Release.Name }}-wait"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "{{ .Release.Name }}-wait"
data:
  config.yaml: |
    {{- required "bumperWait.config must have the rules of bumper" (.Values.bumperWait).config | toYaml | nindent 4 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "{{ .Release.Name }}-wait"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "{{ .Release.Name }}-wait"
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
  name: "{{ .Release.Name }}-wait"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ .Release.Name }}-wait"}
subjects:
  - {kind: ServiceAccount, name: "{{ .Release.Name }}-wait", namespace: "{{ .Release.Namespace }}"}
