# A bumper config: restarts an OpenTelemetry Collector when a ConfigMap that it mounts changes.
#
# The operator passes every annotation of the resource on to the pods, so each write of bumper's record would restart
# them. Before you start bumper, give the operator's container this argument:
#
#   --annotations-filter=^seen\.bumper\.dev/
#
#   bumper rbac --config opentelemetry-operator.yaml    prints the rights that it needs
#   bumper run --config opentelemetry-operator.yaml
rules:
  - name: collectors
    kinds: [{apiVersion: opentelemetry.io/v1beta1, kind: OpenTelemetryCollector}]
    sources:
      - kind: ConfigMap
        names: $.spec.configmaps[*].name
    # The filter applies here too, so it must not match the counter, bumper.dev/counter.
    counter: {in: $.spec.podAnnotations}
