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
metadata: {name: shop}
data: {workers: "4", unused: "1"}
