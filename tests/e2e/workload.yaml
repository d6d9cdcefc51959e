apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter
data:
  GREETING: hello
  UNUSED: "1"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
  annotations: {bumper.dev/auto: "true"}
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
          image: localhost/busybox:local
          command: [sh, -c, 'echo "$GREETING"; test "$GREETING" != fatal || exit 3; exec sleep 2147483647']
          readinessProbe:
            exec: {command: [sh, -c, 'test "$GREETING" != broken']}
            periodSeconds: 1
          env:
            - name: GREETING
              valueFrom:
                configMapKeyRef: {name: greeter, key: GREETING}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
