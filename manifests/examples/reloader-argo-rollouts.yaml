# A bumper config: takes over Argo Rollouts from a Reloader that ran with --is-Argo-Rollouts. The Rollouts keep their
# annotations, and reloader.stakater.com/rollout-strategy chooses between the two rules.
#
#   bumper check --migration --config reloader-argo-rollouts.yaml    says what would differ
#   bumper run --config reloader-argo-rollouts.yaml
#
# A Rollout with `workloadRef` has no template, and is not followed. Each rule keeps its own record, so a change that
# is still owed when you edit the strategy is not delivered. docs/restarts.md lists the other traps.
secrets: true
rules:
  # The strategy `rollout`, which is Reloader's default. The counter goes into the pod template, so a change makes a new
  # revision, which runs through the Rollout's canary or blue/green steps.
  - name: rollouts
    kinds: [{apiVersion: argoproj.io/v1alpha1, kind: Rollout}]
    where:
      - path: $.metadata.annotations['reloader.stakater.com/rollout-strategy']
        notIn: [restart]
    podTemplate: $.spec.template
    annotations: [bumper, reloader]
    health:
      # Allow for the pauses in your strategies.
      deadline: 1h
      # Each revision has its own hash, which tells a second abort from the first.
      changed: $.status.currentPodHash
      ready:
        - {path: $.status.phase, in: [Healthy]}
        - {path: "$.status.conditions[?@.type == 'Healthy'].status", in: ["True"]}
      failed: [{path: $.status.phase, in: [Degraded]}]

  # The strategy `restart`. Argo replaces the pods that are older than restartAt, and makes no new revision.
  # It evicts them without a surge, so a Rollout with one replica has downtime.
  - name: rollout-restarts
    kinds: [{apiVersion: argoproj.io/v1alpha1, kind: Rollout}]
    where:
      - path: $.metadata.annotations['reloader.stakater.com/rollout-strategy']
        in: [restart]
    podTemplate: $.spec.template
    annotations: [bumper, reloader]
    patch:
      spec: {restartAt: $now}
    counter: {in: $.metadata.annotations}
    health:
      # The phase alone is not enough: Argo writes Healthy once more, just before Progressing.
      ready:
        - {path: $.status.phase, in: [Healthy]}
        - {path: "$.status.conditions[?@.type == 'Healthy'].status", in: ["True"]}
      failed: [{path: $.status.phase, in: [Degraded]}]
