# A bumper config: asks Gardener to reconcile every Extension of one type, in all namespaces, when the
# extension's ConfigMap changes. The names are those of the cri-resmgr extension.
#
#   bumper rbac --config gardener.yaml    prints the rights that it needs
#   bumper run --config gardener.yaml
rules:
  - name: cri-resmgr
    kinds: [{apiVersion: extensions.gardener.cloud/v1alpha1, kind: Extension}]
    where:
      - {path: $.spec.type, in: [cri-resmgr-extension]}
    sources:
      - kind: ConfigMap
        # Change this to the namespace that the extension runs in. The same name and labels elsewhere do not count.
        namespace: extension-cri-resmgr
        name: gardener-extension-cri-resmgr-configs
        selector: app.kubernetes.io/name=gardener-extension-cri-resmgr,resources.gardener.cloud/managed-by=gardener
    # Without its ConfigMap the extension renders something else, so a deletion is a change too.
    onDelete: bump
    # The request itself. The extension removes the annotation when it starts.
    patch:
      metadata:
        annotations: {gardener.cloud/operation: reconcile}
    # A busy Extension gets its request afterwards. A new one has no lastOperation yet, and is not held.
    holdWhile:
      - {path: $.status.lastOperation.state, in: [Processing]}
      # The patch must not overwrite another operation.
      - path: $.metadata.annotations['gardener.cloud/operation']
        in: [migrate, restore, wait-for-state]
    health:
      # The request does not raise the generation, so only this tells a later operation from the previous one.
      changed: $.status.lastOperation.lastUpdateTime
      ready:
        - {path: $.status.lastOperation.state, in: [Succeeded]}
        - path: $.metadata.annotations['gardener.cloud/operation']
          exists: false
      # Gardener retries after the state Error, so that one fails only at the deadline.
      failed: [{path: $.status.lastOperation.state, in: [Failed]}]
