# A bumper config: restarts the pods of an Argo Rollout when a ConfigMap that they use changes.
# A Rollout opts in as a Deployment does, with the annotation bumper.dev/auto: "true".
#
#   bumper rbac --config argo-rollout.yaml    prints the rights that it needs
#   bumper run --config argo-rollout.yaml
#
# To follow Secrets too, add `secrets: true`. To take over from Reloader, see reloader-argo-rollouts.yaml.
# docs/restarts.md lists the traps.
rules:
  - name: rollouts
    kinds: [{apiVersion: argoproj.io/v1alpha1, kind: Rollout}]
    # Where the references are read. A Rollout with `workloadRef` has no template, and is not followed.
    podTemplate: $.spec.template
    # Argo replaces the pods that are older than restartAt. That makes no new revision, and runs no canary steps.
    # It evicts them without a surge, so a Rollout with one replica has downtime.
    patch:
      spec: {restartAt: $now}
    # The counter stays out of the template, where it would start a new revision.
    # To send each change through the Rollout's strategy instead, start from reloader-argo-rollouts.yaml.
    counter: {in: $.metadata.annotations}
    # restartAt raises the generation, so a phase counts only once status.observedGeneration has caught up.
    health:
      # The phase alone is not enough: Argo writes Healthy once more, just before Progressing.
      ready:
        - {path: $.status.phase, in: [Healthy]}
        - {path: "$.status.conditions[?@.type == 'Healthy'].status", in: ["True"]}
      failed: [{path: $.status.phase, in: [Degraded]}]
