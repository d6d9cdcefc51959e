# Generated from `bumper crds` by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: configmappropagations.bumper.dev
spec:
  group: bumper.dev
  names:
    categories:
    - bumper
    kind: ConfigMapPropagation
    plural: configmappropagations
    shortNames:
    - cmp
    singular: configmappropagation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.originalNamespace
      name: From
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.copies
      name: Copies
      type: integer
    - jsonPath: .status.ready
      name: Current
      type: integer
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
        description: Pulls the ConfigMaps that consent to it from another namespace into this one.
        properties:
          spec:
            properties:
              labels:
                additionalProperties:
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$
                  type: string
                description: Labels to add to the copies.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: labels under bumper.dev/ are reserved
                  rule: self.all(key, !key.startsWith('bumper.dev/') && !key.contains('.bumper.dev/'))
                - message: every key must be a valid label key
                  rule: >-
                    self.all(key,
                    key.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$'))
              originalNamespace:
                description: The namespace of the sources.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              selector:
                description: Which of the consenting sources to copy. By default, all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 317
                          pattern: >-
                            ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 256
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values, and Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$
                      type: string
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: every key must be a valid label key
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$'))
                type: object
            required:
            - originalNamespace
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
              copyConfigmaps:
                description: Up to 500 of the copies, those that are not ready first.
                items:
                  properties:
                    name:
                      type: string
                    operation:
                      description: Copy, Delete or Stop.
                      type: string
                    ready:
                      type: boolean
                    reason:
                      type: string
                    resourceVersionFromSource:
                      type: string
                    source:
                      type: string
                  type: object
                type: array
              observedGeneration:
                format: int64
                type: integer
              ready:
                description: How many of them are as they should be.
                type: integer
            type: object
        required:
        - spec
        title: ConfigMapPropagation
        type: object
    served: true
    storage: true
    subresources:
      status: {}
