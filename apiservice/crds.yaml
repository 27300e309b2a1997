# Written by `fleet-metrics crds`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetmetrics.fleetmetrics.dev
spec:
  group: fleetmetrics.dev
  names:
    kind: FleetMetric
    plural: fleetmetrics
    singular: fleetmetric
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.stable
      name: Stable
      type: string
    - jsonPath: .status.panic
      name: Panic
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
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One number, sampled across the fleet and served as the custom metrics stable
          and panic.
        properties:
          spec:
            description: >-
              Samples one number across the fleet, and keeps a stable and a panic window of
              it.
            properties:
              external:
                description: The total of an external metric's series.
                nullable: true
                properties:
                  metric:
                    maxLength: 512
                    pattern: ^\.*[^./%\x00-\x1f\x7f][^/%\x00-\x1f\x7f]*$
                    type: string
                  metricSelector:
                    nullable: true
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              maxLength: 317
                              pattern: >-
                                ^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              maxLength: 12
                              type: string
                            values:
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 64
                              nullable: true
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn take values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 32
                        nullable: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?)?$
                          type: string
                        maxProperties: 32
                        nullable: true
                        type: object
                    type: object
                required:
                - metric
                type: object
              interval:
                description: The time between samples, from 1s to panicWindow; by default a third of it.
                maxLength: 32
                nullable: true
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              memberSelector:
                description: Selects members by their labels; by default, all.
                nullable: true
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 317
                          pattern: >-
                            ^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          maxLength: 12
                          type: string
                        values:
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 64
                          nullable: true
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn take values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 32
                    nullable: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?)?$
                      type: string
                    maxProperties: 32
                    nullable: true
                    type: object
                type: object
              merge:
                default: sum
                description: How members' means are merged.
                enum:
                - sum
                - avg
                - max
                - min
                type: string
              object:
                description: A custom metric of one object in this namespace.
                nullable: true
                properties:
                  metric:
                    maxLength: 512
                    pattern: ^\.*[^./%\x00-\x1f\x7f][^/%\x00-\x1f\x7f]*$
                    type: string
                  metricSelector:
                    nullable: true
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              maxLength: 317
                              pattern: >-
                                ^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              maxLength: 12
                              type: string
                            values:
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 64
                              nullable: true
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn take values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 32
                        nullable: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?)?$
                          type: string
                        maxProperties: 32
                        nullable: true
                        type: object
                    type: object
                  name:
                    maxLength: 253
                    pattern: ^\.*[^./%\x00-\x1f\x7f][^/%\x00-\x1f\x7f]*$
                    type: string
                  resource:
                    description: "A plural, with its group if it has one: services, ingresses.networking.k8s.io."
                    maxLength: 320
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                required:
                - metric
                - name
                - resource
                type: object
                x-kubernetes-validations:
                - message: resource must be namespaced
                  rule: "!(self.resource in ['namespaces', 'nodes', 'persistentvolumes'])"
                - message: name must be one object's
                  rule: self.name != '*'
              onFailure:
                default: hold
                description: What becomes of a member whose latest sample failed.
                enum:
                - hold
                - skip
                - fail
                type: string
              panicWindow:
                description: From 1s to stableWindow; by default a quarter of it.
                maxLength: 32
                nullable: true
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              pods:
                description: The total of a custom metric over a member's pods.
                nullable: true
                properties:
                  metric:
                    maxLength: 512
                    pattern: ^\.*[^./%\x00-\x1f\x7f][^/%\x00-\x1f\x7f]*$
                    type: string
                  metricSelector:
                    nullable: true
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              maxLength: 317
                              pattern: >-
                                ^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              maxLength: 12
                              type: string
                            values:
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 64
                              nullable: true
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn take values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 32
                        nullable: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?)?$
                          type: string
                        maxProperties: 32
                        nullable: true
                        type: object
                    type: object
                  selector:
                    description: By default, every pod in this namespace.
                    nullable: true
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              maxLength: 317
                              pattern: >-
                                ^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              maxLength: 12
                              type: string
                            values:
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 64
                              nullable: true
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn take values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 32
                        nullable: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?)?$
                          type: string
                        maxProperties: 32
                        nullable: true
                        type: object
                    type: object
                required:
                - metric
                type: object
              scrape:
                description: >-
                  Prometheus text from a sample of a Service's ready pods. The server needs
                  --allow-scrape.
                nullable: true
                properties:
                  metric:
                    description: Its series are added up.
                    maxLength: 512
                    pattern: ^[a-zA-Z_:][a-zA-Z0-9_:]*$
                    type: string
                  path:
                    default: /metrics
                    maxLength: 512
                    minLength: 1
                    pattern: ^(/\.*[A-Za-z0-9_~:@-][A-Za-z0-9._~:@-]*)*/?$
                    type: string
                  port:
                    description: The port on the pods.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  rate:
                    default: false
                    description: "For a counter: take its increase per second."
                    type: boolean
                  service:
                    description: The Service in this namespace whose selector finds the pods.
                    maxLength: 63
                    pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                    type: string
                required:
                - metric
                - port
                - service
                type: object
              stableWindow:
                default: 60s
                description: From 6s to 1h.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
            type: object
            x-kubernetes-validations:
            - message: give exactly one of object, pods, external and scrape
              rule: "[has(self.object), has(self.pods), has(self.external), has(self.scrape)].exists_one(given, given)"
            - message: stableWindow must be from 6s to 1h
              rule: >-
                duration(self.stableWindow) >= duration('6s') && duration(self.stableWindow) <=
                duration('1h')
            - message: panicWindow must be from 1s to stableWindow
              rule: "!has(self.panicWindow) || duration(self.panicWindow) >= duration('1s') && duration(self.panicWindow) <= duration(self.stableWindow)"
            - message: >-
                interval must be from 1s to panicWindow, which by default is a quarter of
                stableWindow
              rule: "!has(self.interval) || duration(self.interval) >= duration('1s') && (has(self.panicWindow) ? duration(self.interval) <= duration(self.panicWindow) : duration(self.interval) + duration(self.interval) + duration(self.interval) + duration(self.interval) <= duration(self.stableWindow))"
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: ""
                reason: Starting
                status: Unknown
                type: Ready
            description: >-
              Written by the leader. Autoscalers read live values from the metrics API
              instead.
            nullable: true
            properties:
              conditions:
                default: []
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      default: ""
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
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
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              panic:
                description: The panic window's, likewise.
                nullable: true
                type: string
              stable:
                description: The stable window's value, as of at most 30 s ago.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: FleetMetric
        type: object
    served: true
    storage: true
    subresources:
      status: {}
