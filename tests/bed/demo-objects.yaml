apiVersion: v1
kind: ConfigMap
metadata:
  name: model
  labels: {kubedirector.hpe.com/cmType: model}
data: {version: "1"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: logging
  labels: {kubedirector.hpe.com/cmType: logging}
data: {level: info}
---
apiVersion: kubedirector.hpe.com/v1beta1
kind: KubeDirectorCluster
metadata: {name: inference}
spec:
  connections: {configmaps: [model, logging]}
---
apiVersion: kubedirector.hpe.com/v1beta1
kind: KubeDirectorCluster
metadata: {name: notebook}
spec:
  connections: {configmaps: [model]}
---
apiVersion: kubedirector.hpe.com/v1beta1
kind: KubeDirectorCluster
metadata: {name: bystander}
spec:
  connections: {configmaps: [logging]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data: {greeting: hello, unused: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {bumper.dev/auto: "true"}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: web # never pulled, as the demo has no nodes
          env:
            - name: GREETING
              valueFrom:
                configMapKeyRef: {name: web, key: greeting}
