# A Job that fails unless your workloads come to run with their ConfigMaps. It is a PostSync hook for Argo CD, and holds
# back a Flux Kustomization. Copy this folder, and set the image here, the selector in job.yaml, and config.yaml.
# docs/restarts.md has the details, and the one further step for Flux.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
images:
  - {name: bumper, newName: registry.example.com/bumper, newTag: VERSION}
configMapGenerator:
  - {name: bumper-wait, files: [config.yaml]}
