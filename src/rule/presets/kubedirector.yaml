name: kubedirector
kinds:
  - {apiVersion: kubedirector.hpe.com/v1beta1, kind: KubeDirectorCluster}
sources:
  - kind: ConfigMap
    selector: kubedirector.hpe.com/cmType
    names: $.spec.connections.configmaps[*]
  - kind: Secret
    selector: kubedirector.hpe.com/secretType
    names: $.spec.connections.secrets[*]
counter:
  key: kubedirector.hpe.com/connUpdateCounter
  # The operator raises this one to make its apps reconnect, and drops that write if a bump conflicts with it.
  also: [kubedirector.hpe.com/hashChangeCounter]
# Its apps receive the labels and annotations of a source along with the data.
content: all
