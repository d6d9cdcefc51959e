# A bumper config: each change reaches one workload first, and stops there if that workload does not become healthy.
# Workloads opt in with the annotation bumper.dev/auto: "true". docs/rollouts.md has the details.
#
#   bumper crds | kubectl apply -f -     installs the ConfigRollout CRD
#   bumper rbac --config staged.yaml     prints the rights that it needs
#   bumper run --config staged.yaml
rules:
  - preset: workloads
    rollout:
      # How many workloads may have the change so far.
      steps: [1, 25%, 100%]
      # How long a step must stay healthy before the next begins.
      soak: 30s
    # A pod that never becomes ready halts the change after this long.
    health: {deadline: 5m}
    # To restart pods only at night, add a window:
    # window: Mon-Fri 22:00-04:00 Europe/Berlin
