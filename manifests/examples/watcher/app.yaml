apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter
  labels: {watcher.example.com/config: "true"}
data:
  GREETING: hello
---
apiVersion: watcher.example.com/v1
kind: App
metadata:
  name: greeter
spec:
  configMaps: [greeter]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
spec:
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1 # as PID 1, sleep ignores SIGTERM
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: greeter
          image: busybox:1.37
          command: [sh, -c, 'echo "$GREETING"; exec sleep 2147483647']
          # The environment is fixed at start, so only a new pod can print a new value.
          envFrom:
            - configMapRef: {name: greeter}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
