# Reflects the ConfigMaps of the namespace `shop` into another cluster, and repairs drift there, as Liqo does.
# Objects of that cluster's own, and its kube-root-ca.crt, are left alone.
#
# bumper's config needs `copies: {mirrors: [ConfigMap]}`. liqo-remote.yaml has the remote account and its rights:
#
#   kubectl --context edge apply -f liqo-remote.yaml
#   kubectl --context hub --namespace bumper create secret generic edge-1 --from-file=kubeconfig=edge.kubeconfig
#   kubectl --context hub apply -f liqo.yaml
#
# edge.kubeconfig holds the server, its inline CA, and an inline token of that account.
apiVersion: bumper.dev/v1alpha1
kind: Mirror
metadata:
  name: shop-to-edge
spec:
  kind: ConfigMap
  from:
    namespaces: [shop]
  to:
    cluster: {secret: edge-1}   # a Secret of bumper's namespace
    namespaces: [shop-hub]      # must exist; without this line, the copies go to a namespace named as the source's
  labels: {example.com/origin: hub}
