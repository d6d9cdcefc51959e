# The config file, as a map. The RBAC is derived from it, and a change rolls the pods.
# Empty, it follows only KubeDirectorClusters. The folder examples/ has values for Deployments.
# Helm turns yes, no, on and off into true and false, and 1.10 into 1.1, so put such words in quotes.
config: {}
# The config file as text, instead of `config`. Helm changes no word of it: --set-file configText=config.yaml
configText: ""

# No image is published: build one and push it to your own registry.
image:
  repository: bumper
  tag: "" # default: the chart's appVersion
  digest: "" # sha256:..., which wins over the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []
global:
  # Replaces the registry in image.repository, or goes before a repository that names none.
  imageRegistry: ""

# One leads, and the others stand by.
replicas: 2

logFormat: text
logLevel: info
# Empty, bumper listens over both IPv6 and IPv4. The other choices are 0.0.0.0 and "[::]".
listenHost: ""
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# The request covers 1,000 dependents, and the limit twice what 10,000 take. See docs/internals/benchmarks.md.
resources:
  requests:
    cpu: 10m
    memory: 32Mi
  # No CPU limit: throttling would delay bumps and the renewal of the Lease.
  limits:
    memory: 256Mi

# The objects are called RELEASE-NAME, or RELEASE if that contains NAME. Neither value changes a label.
nameOverride: "" # default: bumper
fullnameOverride: ""
# Labels for every object, and for the pods.
commonLabels: {}
deploymentAnnotations: {}

serviceAccount:
  create: true
  name: "" # default: the name of the other objects
  annotations: {}
rbac:
  create: true
  # The built-in roles admin and edit manage the propagations that `config.copies` turns on, and view reads them.
  # With a rule that has `rollout`: admin and edit may resume ConfigRollouts, view reads them.
  aggregate: true
  # These groups may get the config and the Lease, so that the commands know the rules and whether bumper runs.
  readerGroups: []

# The CRD of each feature that `config.copies` or a rule's `rollout` turns on.
crds:
  install: true
  # Tell Helm and Argo CD to leave it when the feature or the release goes.
  # Deleting a CRD deletes its objects, and so their copies.
  keep: true
  annotations: {}

# The admission policy that a rule with `rollout.pin` needs. It goes with the release, and new pods then read their ConfigMaps again.
pinPolicy:
  install: true
  apiVersion: "" # default: the newest that the cluster serves

podLabels: {}
podAnnotations: {}
# There is no user or group id here, as OpenShift assigns its own. The image runs as 65532.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: [] # default: over nodes, where there are several
podDisruptionBudget:
  enabled: true

service:
  # Turn them off if Prometheus would also find the ServiceMonitor, and count everything twice.
  scrapeAnnotations: true
  annotations: {}

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  namespace: "" # default: the release's
  interval: 30s
  labels: {}
  relabelings: []
  metricRelabelings: []
prometheusRule:
  enabled: false
  labels: {}
  # Where your copy of the runbook is. Each alert's runbook_url is this address and the anchor of its entry.
  runbookUrl: docs/runbook.md
  # The PromQL label matchers that select this installation's metrics.
  matchers: "" # default: namespace="RELEASE'S NAMESPACE", service="SERVICE'S NAME"

# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  namespace: "" # default: the release's
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  # The peers that may reach the HTTP port. Empty is any.
  from: []
  # Egress rules. Empty leaves egress open, as the API server's address differs between clusters.
  egress: []
