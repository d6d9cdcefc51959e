# An app that restarts when its ConfigMap changes: bumper raises the counter of an App, and watch.sh acts on it.
#
# Run bumper with config.yaml, name your image below, and then:
#
#   kubectl apply -f crd.yaml && kubectl wait --for condition=Established -f crd.yaml
#   kubectl apply -k .
#   kubectl patch configmap greeter -p '{"data":{"GREETING":"goodbye"}}'
#   kubectl logs -l app=greeter
#
# crd.yaml goes first because an App is refused until its kind is served.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [app.yaml, watcher.yaml]
configMapGenerator:
  - {name: watcher, files: [watch.sh]}
images:
  # Any image with sh, sleep, timeout and kubectl; the Dockerfile here builds one.
  - {name: localhost/watcher-tools, newName: localhost/watcher-tools, newTag: local}
