# Generated from the chart by `make manifests`. Do not edit.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "bumper"
  namespace: "bumper"
  labels:
    app.kubernetes.io/name: bumper
    app.kubernetes.io/instance: "bumper"
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: bumper
      app.kubernetes.io/instance: "bumper"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "bumper"
  namespace: "bumper"
  labels:
    app.kubernetes.io/name: bumper
    app.kubernetes.io/instance: "bumper"
    app.kubernetes.io/version: "0.3.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "bumper"
  namespace: "bumper"
  labels:
    app.kubernetes.io/name: bumper
    app.kubernetes.io/instance: "bumper"
    app.kubernetes.io/version: "0.3.0"
    app.kubernetes.io/component: config
data:
  config.yaml: |
    {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: bumper
    app.kubernetes.io/name: bumper
    app.kubernetes.io/version: 0.3.0
  name: bumper.bumper
rules:
  - apiGroups: [""]
    resources: ["configmaps"]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: ["events"]
    verbs: [create]
  - apiGroups: ["kubedirector.hpe.com"]
    resources: ["kubedirectorclusters"]
    verbs: [get, list, patch, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: bumper
    app.kubernetes.io/name: bumper
    app.kubernetes.io/version: 0.3.0
  name: bumper.bumper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "bumper.bumper"
subjects:
  - kind: ServiceAccount
    name: "bumper"
    namespace: "bumper"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: bumper
    app.kubernetes.io/name: bumper
    app.kubernetes.io/version: 0.3.0
  name: bumper
  namespace: bumper
rules:
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    verbs: [create]
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    resourceNames: ["bumper"]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: bumper
    app.kubernetes.io/name: bumper
    app.kubernetes.io/version: 0.3.0
  name: bumper
  namespace: bumper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "bumper"
subjects:
  - kind: ServiceAccount
    name: "bumper"
    namespace: "bumper"
---
apiVersion: v1
kind: Service
metadata:
  name: "bumper"
  namespace: "bumper"
  labels:
    app.kubernetes.io/name: bumper
    app.kubernetes.io/instance: "bumper"
    app.kubernetes.io/version: "0.3.0"
  annotations:
    prometheus.io/port: "8080"
    prometheus.io/scrape: "true"
spec:
  selector:
    app.kubernetes.io/name: bumper
    app.kubernetes.io/instance: "bumper"
  publishNotReadyAddresses: true
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "bumper"
  namespace: "bumper"
  labels:
    app.kubernetes.io/name: bumper
    app.kubernetes.io/instance: "bumper"
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/instance: bumper
      app.kubernetes.io/name: bumper
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: bumper
        app.kubernetes.io/name: bumper
      annotations:
        checksum/config: "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"
    spec:
      serviceAccountName: "bumper"
      automountServiceAccountToken: true
      enableServiceLinks: false
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/instance: bumper
              app.kubernetes.io/name: bumper
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: bumper
          image: "bumper:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/bumper/config.yaml
            - --listen=:8080
            - --leader-elect
            - --log-format=text
            - --log-level=info
          env:
            - name: BUMPER_CONTROLLER_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: metrics
              containerPort: 8080
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/bumper
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: "bumper"
