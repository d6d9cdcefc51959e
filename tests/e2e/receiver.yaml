# A web server that appends the body of each request for /cgi-bin/hook to /received/messages.
apiVersion: v1
kind: ConfigMap
metadata:
  name: receiver
data:
  hook: |
    #!/bin/sh
    head -c "$CONTENT_LENGTH" >>/received/messages
    printf 'Content-Type: text/plain\r\n\r\n'
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: receiver # a new namespace has no default one for a moment
automountServiceAccountToken: false
---
apiVersion: v1
kind: Pod
metadata:
  name: receiver
spec:
  serviceAccountName: receiver
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: receiver
      image: localhost/busybox:local
      command: [httpd, -f, -p, "8099", -h, /www]
      readinessProbe:
        tcpSocket: {port: 8099}
        periodSeconds: 1
      volumeMounts:
        - {name: script, mountPath: /www/cgi-bin}
        - {name: received, mountPath: /received}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
  volumes:
    - {name: script, configMap: {name: receiver, defaultMode: 0555}}
    - {name: received, emptyDir: {}}
