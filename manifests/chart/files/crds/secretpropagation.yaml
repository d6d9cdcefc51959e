# Generated from `bumper crds` by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: secretpropagations.bumper.dev
spec:
  group: bumper.dev
  names:
    categories:
    - bumper
    kind: SecretPropagation
    plural: secretpropagations
    singular: secretpropagation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.from.namespace
      name: From
      type: string
    - jsonPath: .spec.from.name
      name: Secret
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Pulls a Secret that is shared with this namespace into it. The copy has the
          name of this object.
        properties:
          spec:
            properties:
              from:
                description: |-
                  The source. It needs the label bumper.dev/propagation=original, and this namespace in its annotation
                  bumper.dev/allowed-namespaces.
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                - namespace
                type: object
              keys:
                description: Only these keys. Such a copy is Opaque.
                items:
                  maxLength: 253
                  pattern: ^[-._A-Za-z0-9]+$
                  type: string
                maxItems: 1024
                minItems: 1
                type: array
              takeOver:
                description: "Whether a Secret that already has this name becomes the copy: Never (the default), or if its data is Identical."
                enum:
                - Never
                - Identical
                - null
                type: string
            required:
            - from
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              copies:
                description: How many copies are wanted.
                type: integer
              observedGeneration:
                format: int64
                type: integer
              problems:
                description: Why the copy cannot be made.
                items:
                  properties:
                    copy:
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                  type: object
                type: array
              ready:
                description: How many of them are as they should be.
                type: integer
            type: object
        required:
        - spec
        title: SecretPropagation
        type: object
    served: true
    storage: true
    subresources:
      status: {}
