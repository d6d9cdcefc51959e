# Generated from `bumper crds` by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mirrors.bumper.dev
spec:
  group: bumper.dev
  names:
    categories:
    - bumper
    kind: Mirror
    plural: mirrors
    singular: mirror
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.kind
      name: Kind
      type: string
    - jsonPath: .spec.from.cluster.secret
      name: From
      priority: 1
      type: string
    - jsonPath: .spec.to.cluster.secret
      name: To
      priority: 1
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
        description: Pushes ConfigMaps or Secrets to other namespaces, or to another cluster.
        properties:
          spec:
            properties:
              annotations:
                additionalProperties:
                  maxLength: 16384
                  type: string
                description: Annotations to add to the copies.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: annotations under bumper.dev/ are reserved
                  rule: self.all(key, !key.startsWith('bumper.dev/') && !key.contains('.bumper.dev/'))
                - message: every key must be a valid label key
                  rule: >-
                    self.all(key,
                    key.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$'))
              deletionPolicy:
                default: Delete
                description: Retain releases a copy that is no longer wanted, where Delete deletes it.
                enum:
                - Delete
                - Retain
                type: string
              from:
                properties:
                  cluster:
                    description: Another cluster. By default, this one.
                    properties:
                      secret:
                        description: A Secret in bumper's namespace, with a kubeconfig under `kubeconfig` or `value`.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - secret
                    type: object
                  names:
                    description: Only the sources with these names.
                    items:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 1024
                    minItems: 1
                    type: array
                  namespaces:
                    description: The namespaces of the sources. "*" is all.
                    items:
                      maxLength: 63
                      pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                  selector:
                    description: Only the sources with these labels.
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
                - namespaces
                type: object
                x-kubernetes-validations:
                - message: cluster is immutable; make a new Mirror, so that this one can clean up
                  rule: >-
                    has(self.cluster) == has(oldSelf.cluster) && (!has(self.cluster) ||
                    self.cluster == oldSelf.cluster)
              keys:
                description: >-
                  Only these keys. Such a copy gets none of the source's annotations, and is
                  Opaque unless type is set.
                items:
                  maxLength: 253
                  pattern: ^[-._A-Za-z0-9]+$
                  type: string
                maxItems: 1024
                minItems: 1
                type: array
              kind:
                enum:
                - ConfigMap
                - Secret
                type: string
                x-kubernetes-validations:
                - message: kind is immutable; make a new Mirror, so that this one can clean up
                  rule: self == oldSelf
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
              omitMetadata:
                description: >-
                  Label and annotation keys not to copy, beside the built-in ones. "*" matches
                  anything.
                items:
                  maxLength: 317
                  minLength: 1
                  type: string
                maxItems: 64
                type: array
              sourceFinalizer:
                description: Make a source's deletion wait until its copies are gone.
                type: boolean
              suspend:
                description: Write nothing, except to let a pending deletion finish.
                type: boolean
              takeOver:
                description: "Whether a foreign object with a copy's name becomes the copy: Never (the default), if its data is Identical, or Always."
                enum:
                - Never
                - Identical
                - Always
                - null
                type: string
              to:
                properties:
                  cluster:
                    description: Another cluster. By default, this one.
                    properties:
                      secret:
                        description: A Secret in bumper's namespace, with a kubeconfig under `kubeconfig` or `value`.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - secret
                    type: object
                  clusterName:
                    description: The virtual cluster's name, for naming K3k.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  excludeNamespaces:
                    description: >-
                      Names or patterns of namespaces that get no copies, whatever the other fields
                      say.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9*]([-a-z0-9*]*[a-z0-9*])?$
                      type: string
                    maxItems: 10000
                    type: array
                  name:
                    description: >-
                      The name of the copies. It needs exactly one source, given by one namespace and
                      one name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  namespaceSelector:
                    description: Or to the namespaces with these labels. An empty selector is all.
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
                  namespaces:
                    description: |-
                      Where the copies go, as names or patterns like "team-*".
                      With neither this nor a selector, to the namespace of their source.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9*]([-a-z0-9*]*[a-z0-9*])?$
                      type: string
                    maxItems: 10000
                    minItems: 1
                    type: array
                  naming:
                    default: Same
                    description: Same keeps the source's name. K3k gives k3k's name and tracking marks.
                    enum:
                    - Same
                    - K3k
                    type: string
                  owner:
                    description: >-
                      An object at the destination that owns the copies. There are none while it is
                      absent.
                    properties:
                      apiVersion:
                        maxLength: 317
                        pattern: ^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$
                        type: string
                      kind:
                        maxLength: 63
                        pattern: ^[A-Za-z][A-Za-z0-9]*$
                        type: string
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - apiVersion
                    - kind
                    - name
                    type: object
                    x-kubernetes-validations:
                    - message: the owner must be an object at the destination, not one of bumper's own
                      rule: "!self.apiVersion.startsWith('bumper.dev/')"
                type: object
                x-kubernetes-validations:
                - message: give namespaces or namespaceSelector, not both
                  rule: "!(has(self.namespaces) && has(self.namespaceSelector))"
                - message: naming K3k and clusterName go together
                  rule: (self.naming == 'K3k') == has(self.clusterName)
                - message: give name or naming K3k, not both
                  rule: "!has(self.name) || self.naming == 'Same'"
                - message: cluster is immutable; make a new Mirror, so that this one can clean up
                  rule: >-
                    has(self.cluster) == has(oldSelf.cluster) && (!has(self.cluster) ||
                    self.cluster == oldSelf.cluster)
              type:
                description: >-
                  The type of a Secret's copy, such as kubernetes.io/tls. The copy must have the
                  keys that the type requires.
                maxLength: 253
                minLength: 1
                type: string
            required:
            - from
            - kind
            - to
            type: object
            x-kubernetes-validations:
            - message: a Mirror from another cluster needs to.namespaces or to.namespaceSelector
              rule: >-
                has(self.to.namespaces) || has(self.to.namespaceSelector) ||
                !has(self.from.cluster)
            - message: >-
                each source would be copied onto itself; give to.namespaces,
                to.namespaceSelector, to.name or to.cluster
              rule: >-
                has(self.to.namespaces) || has(self.to.namespaceSelector) ||
                has(self.from.cluster) || has(self.to.cluster) || self.to.naming != 'Same' || (has(self.to.name) &&
                !(has(self.from.names) && self.to.name in self.from.names))
            - message: >-
                to.name needs exactly one source; give one of from.namespaces and one of
                from.names
              rule: "!has(self.to.name) || (has(self.from.names) && size(self.from.names) == 1 && size(self.from.namespaces) == 1 && self.from.namespaces[0] != '*')"
            - message: type is only for the kind Secret
              rule: "!has(self.type) || self.kind == 'Secret'"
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
                description: >-
                  Up to 20 of the copies that cannot be made, and of the named sources that are
                  not copied.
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
              reach:
                description: >-
                  The namespaces of other clusters that may hold finalizers (from) or copies (to)
                  to clean up.
                properties:
                  from:
                    items:
                      type: string
                    type: array
                  to:
                    items:
                      type: string
                    type: array
                type: object
              ready:
                description: How many of them are as they should be.
                type: integer
            type: object
        required:
        - spec
        title: Mirror
        type: object
    served: true
    storage: true
    subresources:
      status: {}
