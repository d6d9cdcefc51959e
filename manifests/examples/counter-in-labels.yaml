# A bumper config: rolls Deployments, StatefulSets and DaemonSets, with the counter in the pod template's labels.
#
# Many charts render a bare `annotations:` in the pod template. Each client-side apply of such a manifest removes all
# of the template's annotations, and so restarts the pods if the counter is among them. A label is left alone.
#
#   bumper rbac --config counter-in-labels.yaml    prints the rights that it needs
#   bumper run --config counter-in-labels.yaml
rules:
  - preset: workloads
    counter: {in: $.spec.template.metadata.labels}
