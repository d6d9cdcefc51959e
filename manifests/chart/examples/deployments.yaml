# Values that restart a Deployment, StatefulSet or DaemonSet when a ConfigMap that it uses changes.
# A workload opts in with the annotation bumper.dev/auto: "true". docs/restarts.md has the details.
config:
  # To follow Secrets too, set this to true. bumper may then read every Secret in the cluster.
  secrets: false
  rules:
    - preset: workloads
