# Generated from `bumper crds` by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: configrollouts.bumper.dev
spec:
  group: bumper.dev
  names:
    categories:
    - bumper
    kind: ConfigRollout
    plural: configrollouts
    singular: configrollout
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.source.kind
      name: Kind
      type: string
    - jsonPath: .spec.source.name
      name: Source
      type: string
    - jsonPath: .spec.rule
      name: Rule
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.step
      name: Step
      type: integer
    - jsonPath: .status.bumped
      name: Bumped
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.startedAt
      name: Started
      priority: 1
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Shows how far a change of one ConfigMap or Secret has spread under one rule.
          bumper creates it.
        properties:
          spec:
            properties:
              halt:
                description: A request to halt. `bumper halt` writes it.
                properties:
                  at:
                    description: When the request was made. Each new value is a new request.
                    maxLength: 64
                    type: string
                  change:
                    description: >-
                      The value of `status.change` that the request is for. It has no effect on any
                      other change.
                    maxLength: 64
                    type: string
                required:
                - at
                - change
                type: object
              resume:
                description: >-
                  A request to go on after a halt, or to approve a step. `bumper resume` writes
                  it.
                properties:
                  all:
                    default: false
                    description: Whether the change skips its remaining steps and the windows.
                    type: boolean
                  at:
                    description: When the request was made. Each new value is a new request.
                    maxLength: 64
                    type: string
                  change:
                    description: >-
                      The value of `status.change` that the request is for. It has no effect on any
                      other change.
                    maxLength: 64
                    type: string
                required:
                - at
                - change
                type: object
              rule:
                description: The name of the rule in bumper's config.
                type: string
              source:
                description: The ConfigMap or Secret whose changes are rolled out. It is in this namespace.
                properties:
                  kind:
                    enum:
                    - ConfigMap
                    - Secret
                    type: string
                  name:
                    type: string
                required:
                - kind
                - name
                type: object
            required:
            - rule
            - source
            type: object
            x-kubernetes-validations:
            - message: rule and source cannot be changed
              rule: self.rule == oldSelf.rule && self.source == oldSelf.source
          status:
            description: >-
              How the latest change fares. The counts are brought up to date when a step
              begins, and when the rollout comes to rest.
            properties:
              accepted:
                default: []
                description: A fingerprint of each failed bump that `bumper resume` has accepted.
                items:
                  type: string
                type: array
              announced:
                default: []
                description: >-
                  The ids of the messages about the present halt that their destinations have
                  accepted.
                items:
                  type: string
                type: array
              approvedStep:
                default: 0
                description: The number of the last step that has been approved for this change, or 0.
                type: integer
              broken:
                default: []
                description: >-
                  An id for each dependent that the previous change broke, and that has yet to
                  get this one.
                items:
                  type: string
                type: array
              bumped:
                default: 0
                description: How many dependents have been given the change, by a bump or without one.
                type: integer
              change:
                description: The digest of the content that is being rolled out. That of a Secret is sealed.
                type: string
              concerned:
                description: >-
                  How many dependents the change concerns. The percentages of the steps are taken
                  of this.
                type: integer
              conditions:
                default: []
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
              failed:
                default: 0
                description: How many have failed, in all namespaces.
                type: integer
              failedDependents:
                default: []
                description: Up to 20 of the failed dependents in this namespace, as `Kind/name`.
                items:
                  type: string
                type: array
              follows:
                default: []
                description: >-
                  The earlier changes that this one follows, as far as they never finished or had
                  failures.
                items:
                  type: string
                type: array
              haltedAt:
                default: ""
                description: The last value of `spec.halt.at` that bumper has acted on.
                type: string
              haltedBy:
                default: []
                description: >-
                  The content with which dependents have failed. The rollout is halted for as
                  long as this lists any.
                items:
                  description: The part of the source that a failed dependent uses.
                  properties:
                    by:
                      description: What has halted the change, unless that is a dependent's pods or status.
                      type: string
                    dependents:
                      description: |-
                        An id for each dependent that has failed with it. The halt ends once they all run with the change. Without this
                        list, it does not end by itself.
                      items:
                        type: string
                      type: array
                    digest:
                      description: The digest of what those keys held.
                      type: string
                    keys:
                      description: The digests of the names of its keys. Without them, it is the whole source.
                      items:
                        type: string
                      type: array
                  required:
                  - digest
                  type: object
                type: array
              history:
                default: []
                description: The last ten changes, beginning with this one. `bumper history` prints them.
                items:
                  description: One change, and how far it has come or came.
                  properties:
                    at:
                      description: When the source was edited.
                      type: string
                    bumped:
                      default: 0
                      description: How many dependents have been given the change, by a bump or without one.
                      type: integer
                    cause:
                      description: Its first failure.
                      type: string
                    failed:
                      default: 0
                      description: How many have failed, in all namespaces.
                      type: integer
                    failedDependents:
                      default: []
                      description: Up to 20 of the failed dependents in this namespace, as `Kind/name`.
                      items:
                        type: string
                      type: array
                    isRevert:
                      default: false
                      description: Whether it has taken the change before it back.
                      type: boolean
                    keyCount:
                      default: 0
                      type: integer
                    keys:
                      default: []
                      description: >-
                        Up to ten of the keys that it added, changed or removed. Those of a Secret are
                        only counted.
                      items:
                        type: string
                      type: array
                    managers:
                      default: []
                      description: The field managers that made the edit, if bumper has seen it happen.
                      items:
                        type: string
                      type: array
                    phase:
                      description: Its last phase. Unless that is `Complete`, the next change has ended it.
                      enum:
                      - Progressing
                      - AwaitingApproval
                      - Halted
                      - Complete
                      type: string
                    previousRevision:
                      description: The same for the content before it.
                      type: string
                    revision:
                      description: >-
                        The suffix that a revision of this content has, wherever one exists. A Secret
                        has none.
                      type: string
                    rolledBack:
                      default: 0
                      description: How many of those have been rolled back.
                      type: integer
                    waiting:
                      default: 0
                      description: How many have yet to be.
                      type: integer
                  required:
                  - at
                  - phase
                  type: object
                type: array
              isChecking:
                default: false
                description: Whether members of the present step have yet to pass the rule's checks.
                type: boolean
              isRevert:
                default: false
                description: Whether this change goes back to that content, and so is not staged.
                type: boolean
              observedGeneration:
                description: The generation that bumper has last acted on.
                format: int64
                type: integer
              phase:
                enum:
                - Progressing
                - AwaitingApproval
                - Halted
                - Complete
                type: string
              previous:
                description: The content that a revert would go back to.
                properties:
                  digest:
                    type: string
                  leftAt:
                    description: When the source ceased to hold it.
                    type: string
                required:
                - digest
                - leftAt
                type: object
              resumedAt:
                default: ""
                description: The last value of `spec.resume.at` that bumper has acted on.
                type: string
              rolledBack:
                default: 0
                description: How many of those have been rolled back.
                type: integer
              skipsSteps:
                default: false
                description: Whether this change skips its steps and the windows.
                type: boolean
              source:
                properties:
                  kind:
                    enum:
                    - ConfigMap
                    - Secret
                    type: string
                  name:
                    type: string
                required:
                - kind
                - name
                type: object
              sourceVersion:
                description: The source's resourceVersion when the change began.
                type: string
              startedAt:
                type: string
              step:
                description: The present step, counted from 1.
                type: integer
              steps:
                description: How many steps the rule has.
                type: integer
              verified:
                description: Once the change is complete, how many dependents were seen to run with it.
                type: integer
              waiting:
                default: 0
                description: How many have yet to be.
                type: integer
            required:
            - change
            - concerned
            - phase
            - source
            - sourceVersion
            - startedAt
            - step
            - steps
            type: object
        required:
        - spec
        title: ConfigRollout
        type: object
    served: true
    storage: true
    subresources:
      status: {}
