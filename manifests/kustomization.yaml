apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - bumper.yaml
# No image is published. Name the one that you pushed:
# images:
#   - name: bumper
#     newName: REGISTRY/bumper
