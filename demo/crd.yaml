# A stand-in for KubeDirector's CRD, with only the fields that bumper reads.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kubedirectorclusters.kubedirector.hpe.com
spec:
  group: kubedirector.hpe.com
  scope: Namespaced
  names:
    kind: KubeDirectorCluster
    plural: kubedirectorclusters
    shortNames: [kdcluster]
  versions:
    - name: v1beta1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: ConfigMaps
          type: string
          jsonPath: .spec.connections.configmaps
        - name: Counter
          type: string
          jsonPath: .metadata.annotations.kubedirector\.hpe\.com/connUpdateCounter
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                connections:
                  type: object
                  properties:
                    configmaps: {type: array, items: {type: string}}
                    secrets: {type: array, items: {type: string}}
