# Values with which a bad edit of a ConfigMap reaches one pod, and is rolled back. docs/rollouts.md has the details.
# They need Kubernetes 1.36, or 1.34 with the feature gate MutatingAdmissionPolicy.
# A workload opts in with the annotation bumper.dev/auto: "true".
config:
  rules:
    - preset: workloads
      rollout: {pin: true}
      # A pod that crashes is rolled back at its second restart, and one that never becomes ready after this long.
      health: {deadline: 5m}
