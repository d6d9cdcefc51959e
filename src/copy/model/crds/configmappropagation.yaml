apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: configmappropagations.bumper.dev
spec:
  group: bumper.dev
  scope: Namespaced
  names:
    kind: ConfigMapPropagation
    plural: configmappropagations
    singular: configmappropagation
    shortNames: [cmp]
    categories: [bumper]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: From, type: string, jsonPath: .spec.originalNamespace}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Copies, type: integer, jsonPath: .status.copies}
        - {name: Current, type: integer, jsonPath: .status.ready}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: Pulls the ConfigMaps that consent to it from another namespace into this one.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [originalNamespace]
              properties:
                originalNamespace:
                  description: The namespace of the sources.
                  type: string
                  maxLength: 63
                  pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                selector:
                  description: Which of the consenting sources to copy. By default, all.
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 64
                      additionalProperties: {type: string, maxLength: 63, pattern: '^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$'}
                      x-kubernetes-validations:
                        - rule: self.all(key, key.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$'))
                          message: every key must be a valid label key
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key:
                            type: string
                            maxLength: 317
                            pattern: '^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$'
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values:
                            type: array
                            maxItems: 256
                            items: {type: string, maxLength: 63, pattern: '^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$'}
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                labels:
                  description: Labels to add to the copies.
                  type: object
                  maxProperties: 64
                  additionalProperties: {type: string, maxLength: 63, pattern: '^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$'}
                  x-kubernetes-validations:
                    - rule: self.all(key, !key.startsWith('bumper.dev/') && !key.contains('.bumper.dev/'))
                      message: labels under bumper.dev/ are reserved
                    - rule: self.all(key, key.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$'))
                      message: every key must be a valid label key
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                copies: {type: integer, description: How many copies are wanted.}
                ready: {type: integer, description: How many of them are as they should be.}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
                copyConfigmaps:
                  description: Up to 500 of the copies, those that are not ready first.
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      source: {type: string}
                      operation: {type: string, description: 'Copy, Delete or Stop.'}
                      ready: {type: boolean}
                      reason: {type: string}
                      resourceVersionFromSource: {type: string}
