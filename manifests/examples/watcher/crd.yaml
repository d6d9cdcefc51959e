apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apps.watcher.example.com
spec:
  group: watcher.example.com
  scope: Namespaced
  names: {kind: App, plural: apps}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: ConfigMaps, type: string, jsonPath: .spec.configMaps}
        - {name: Counter, type: string, jsonPath: .metadata.annotations.bumper\.dev/counter}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                configMaps: {type: array, items: {type: string}}
