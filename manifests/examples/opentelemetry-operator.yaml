# A bumper config: restarts an OpenTelemetry Collector when a ConfigMap that it mounts changes.
#
# The operator passes every annotation of the resource on to the pods, so each write of bumper's record would restart
# them. Before you start bumper, give the operator's container both of these arguments. The second is the operator's
# default, which the first would otherwise replace.
#
#   --annotations-filter=^seen\.bumper\.dev/
#   --annotations-filter=^kubectl\.kubernetes\.io/last-applied-configuration$
#
#   bumper rbac --config opentelemetry-operator.yaml    prints the rights that it needs
#   bumper run --config opentelemetry-operator.yaml
rules:
  - name: collectors
    kinds: [{apiVersion: opentelemetry.io/v1beta1, kind: OpenTelemetryCollector}]
    # A sidecar has no pods of its own, so a bump would restart nothing.
    where: [{path: $.spec.mode, notIn: [sidecar]}]
    sources:
      - kind: ConfigMap
        names: $.spec.configmaps[*].name
    # The filter applies here too, so it must not match the counter, bumper.dev/counter.
    counter: {in: $.spec.podAnnotations}
