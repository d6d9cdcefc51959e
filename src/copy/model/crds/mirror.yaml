apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mirrors.bumper.dev
spec:
  group: bumper.dev
  scope: Cluster
  names:
    kind: Mirror
    plural: mirrors
    singular: mirror
    categories: [bumper]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Kind, type: string, jsonPath: .spec.kind}
        - {name: From, type: string, priority: 1, jsonPath: .spec.from.cluster.secret}
        - {name: To, type: string, priority: 1, jsonPath: .spec.to.cluster.secret}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Copies, type: integer, jsonPath: .status.copies}
        - {name: Current, type: integer, jsonPath: .status.ready}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: Pushes ConfigMaps or Secrets to other namespaces, or to another cluster.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [kind, from, to]
              x-kubernetes-validations:
                - rule: >-
                    has(self.to.namespaces) || has(self.to.namespaceSelector) || !has(self.from.cluster)
                  message: a Mirror from another cluster needs to.namespaces or to.namespaceSelector
                - rule: >-
                    has(self.to.namespaces) || has(self.to.namespaceSelector) || has(self.from.cluster) ||
                    has(self.to.cluster) || self.to.naming != 'Same'
                  message: each source would be copied onto itself; give to.namespaces, to.namespaceSelector or to.cluster
              properties:
                kind:
                  type: string
                  enum: [ConfigMap, Secret]
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: kind is immutable; make a new Mirror, so that this one can clean up
                from:
                  type: object
                  required: [namespaces]
                  x-kubernetes-validations:
                    - rule: has(self.cluster) == has(oldSelf.cluster) && (!has(self.cluster) || self.cluster == oldSelf.cluster)
                      message: cluster is immutable; make a new Mirror, so that this one can clean up
                  properties:
                    cluster:
                      description: Another cluster. By default, this one.
                      type: object
                      required: [secret]
                      properties:
                        secret:
                          description: A Secret in bumper's namespace, with a kubeconfig under the key `kubeconfig`.
                          type: string
                          maxLength: 253
                          pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                    namespaces:
                      description: The namespaces of the sources. "*" is all.
                      type: array
                      minItems: 1
                      maxItems: 256
                      items: {type: string, maxLength: 63, pattern: '^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$'}
                    names:
                      description: Only the sources with these names.
                      type: array
                      minItems: 1
                      maxItems: 1024
                      items: {type: string, maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'}
                    selector:
                      description: Only the sources with these labels.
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
                to:
                  type: object
                  x-kubernetes-validations:
                    - rule: '!(has(self.namespaces) && has(self.namespaceSelector))'
                      message: give namespaces or namespaceSelector, not both
                    - rule: (self.naming == 'K3k') == has(self.clusterName)
                      message: naming K3k and clusterName go together
                    - rule: has(self.cluster) == has(oldSelf.cluster) && (!has(self.cluster) || self.cluster == oldSelf.cluster)
                      message: cluster is immutable; make a new Mirror, so that this one can clean up
                  properties:
                    cluster:
                      description: Another cluster. By default, this one.
                      type: object
                      required: [secret]
                      properties:
                        secret:
                          description: A Secret in bumper's namespace, with a kubeconfig under the key `kubeconfig`.
                          type: string
                          maxLength: 253
                          pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                    namespaces:
                      description: Where the copies go. With neither this nor a selector, to the namespace of their source.
                      type: array
                      minItems: 1
                      maxItems: 10000
                      items: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
                    namespaceSelector:
                      description: Or to the namespaces with these labels. An empty selector is all.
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
                    naming:
                      description: Same keeps the source's name. K3k gives k3k's name and tracking marks.
                      type: string
                      enum: [Same, K3k]
                      default: Same
                    clusterName:
                      description: The virtual cluster's name, for naming K3k.
                      type: string
                      maxLength: 63
                      pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                    owner:
                      description: An object at the destination that owns the copies. There are none while it is absent.
                      type: object
                      required: [apiVersion, kind, name]
                      properties:
                        apiVersion: {type: string, maxLength: 317, pattern: '^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$'}
                        kind: {type: string, maxLength: 63, pattern: '^[A-Za-z][A-Za-z0-9]*$'}
                        name: {type: string, maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'}
                      x-kubernetes-validations:
                        - rule: "!self.apiVersion.startsWith('bumper.dev/')"
                          message: the owner must be an object at the destination, not one of bumper's own
                keys:
                  description: Only these keys. A partial Secret is Opaque.
                  type: array
                  minItems: 1
                  maxItems: 1024
                  items: {type: string, maxLength: 253, pattern: '^[-._A-Za-z0-9]+$'}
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
                omitMetadata:
                  description: Label and annotation keys not to copy, beside the built-in ones. "*" matches anything.
                  type: array
                  maxItems: 64
                  items: {type: string, minLength: 1, maxLength: 317}
                deletionPolicy:
                  description: Retain releases a copy that is no longer wanted, where Delete deletes it.
                  type: string
                  enum: [Delete, Retain]
                  default: Delete
                sourceFinalizer:
                  description: Make a source's deletion wait until its copies are gone.
                  type: boolean
                suspend:
                  description: Write nothing, except to let a pending deletion finish.
                  type: boolean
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
                problems:
                  description: Up to 20 of the copies that cannot be made.
                  type: array
                  items:
                    type: object
                    properties:
                      copy: {type: string}
                      reason: {type: string}
                      message: {type: string}
                reach:
                  description: The namespaces of other clusters that may hold finalizers (from) or copies (to) to clean up.
                  type: object
                  properties:
                    from: {type: array, items: {type: string}}
                    to: {type: array, items: {type: string}}
