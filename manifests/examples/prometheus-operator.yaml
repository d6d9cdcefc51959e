# A bumper config: restarts a Prometheus or an Alertmanager when a ConfigMap or Secret that it mounts changes.
#
#   bumper rbac --config prometheus-operator.yaml    prints the rights that it needs
#   bumper run --config prometheus-operator.yaml

# This takes the right to read Secrets. To do without, remove this line and the second source.
secrets: true
rules:
  - name: prometheus-operator
    kinds:
      # RBAC goes by the plural, which is the kind and an "s" unless it is given.
      - {apiVersion: monitoring.coreos.com/v1, kind: Prometheus, plural: prometheuses}
      - {apiVersion: monitoring.coreos.com/v1, kind: Alertmanager}
    sources:
      - kind: ConfigMap
        names: $.spec.configMaps[*]
      - kind: Secret
        names: $.spec.secrets[*]
    # The operator owns the StatefulSet, so bumper leaves that alone. The operator copies podMetadata into its
    # pod template, and the pods roll.
    counter: {in: $.spec.podMetadata.annotations}
