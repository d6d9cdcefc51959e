# Syncs the ConfigMaps of the virtual cluster `mycluster` into one namespace of its host, under the names that k3k
# gives them. bumper runs on the host, and its config needs:
#
#   copies: {mirrors: [ConfigMap], owners: [{apiVersion: k3k.io/v1beta1, kind: Cluster}]}
#
# k3k-remote.yaml has the remote account and its rights:
#
#   kubectl --context virtual apply -f k3k-remote.yaml
#   kubectl --context host --namespace bumper create secret generic mycluster --from-file=kubeconfig=virtual.kubeconfig
#   kubectl --context host apply -f k3k.yaml
#
# virtual.kubeconfig holds the server, its inline CA, and an inline token of that account.
apiVersion: bumper.dev/v1alpha1
kind: Mirror
metadata:
  name: mycluster
spec:
  kind: ConfigMap
  from:
    cluster: {secret: mycluster}   # a Secret of bumper's namespace
    namespaces: ["*"]
    selector: {matchLabels: {example.com/sync: "true"}}   # without it, every ConfigMap
  to:
    namespaces: [k3k-mycluster]
    naming: K3k
    clusterName: mycluster
    # In the destination namespace. It owns the copies, and there are none while it is absent.
    owner: {apiVersion: k3k.io/v1beta1, kind: Cluster, name: mycluster}
  sourceFinalizer: true   # a source's deletion waits until its copy is gone
  suspend: false          # the on/off switch
