# The demo makes each of its Deployments from this one, with a name in the place of APP.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: APP
  annotations: {bumper.dev/auto: "true"}
spec:
  replicas: 2
  progressDeadlineSeconds: 6
  selector:
    matchLabels: {app: APP}
  template:
    metadata:
      labels: {app: APP}
    spec:
      containers:
        - name: app
          image: app # never pulled, as the demo's nodes are simulated
          env:
            - name: WORKERS
              valueFrom:
                configMapKeyRef: {name: shop, key: workers}
