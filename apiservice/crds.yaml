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
          One number, sampled across the fleet and served as the custom metrics stable,
          panic and forecast.
        properties:
          spec:
            description: >-
              Samples one number across the fleet, and keeps a stable and a panic window of
              it.
            properties:
              expect:
                description: |-
                  Which members have failed if they have no value: those that had one lately, all, or none. By default the
                  server's --expect chooses.
                enum:
                - recent
                - all
                - none
                nullable: true
                type: string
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
                        x-kubernetes-validations:
                        - message: a key is no valid label key
                          rule: >-
                            self.all(key,
                            key.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'))
                    type: object
                    x-kubernetes-validations:
                    - message: "fleetmetrics.dev labels cannot stand here: use merge, onFailure and memberSelector"
                      rule: >-
                        (!has(self.matchLabels) || self.matchLabels.all(key,
                        !key.contains('fleetmetrics.dev/'))) && (!has(self.matchExpressions) || self.matchExpressions.all(e,
                        !e.key.contains('fleetmetrics.dev/')))
                required:
                - metric
                type: object
              forecast:
                description: >-
                  Raises the metric forecast above stable before a rise that each member's past
                  foretells.
                nullable: true
                properties:
                  ahead:
                    description: How long a pod takes to start, from 1m to 1h.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - message: ahead must be from 1m to 1h
                      rule: duration(self) >= duration('1m') && duration(self) <= duration('1h')
                required:
                - ahead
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
                    x-kubernetes-validations:
                    - message: a key is no valid label key
                      rule: >-
                        self.all(key,
                        key.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'))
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
                        x-kubernetes-validations:
                        - message: a key is no valid label key
                          rule: >-
                            self.all(key,
                            key.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'))
                    type: object
                    x-kubernetes-validations:
                    - message: "fleetmetrics.dev labels cannot stand here: use merge, onFailure and memberSelector"
                      rule: >-
                        (!has(self.matchLabels) || self.matchLabels.all(key,
                        !key.contains('fleetmetrics.dev/'))) && (!has(self.matchExpressions) || self.matchExpressions.all(e,
                        !e.key.contains('fleetmetrics.dev/')))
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
                        x-kubernetes-validations:
                        - message: a key is no valid label key
                          rule: >-
                            self.all(key,
                            key.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'))
                    type: object
                    x-kubernetes-validations:
                    - message: "fleetmetrics.dev labels cannot stand here: use merge, onFailure and memberSelector"
                      rule: >-
                        (!has(self.matchLabels) || self.matchLabels.all(key,
                        !key.contains('fleetmetrics.dev/'))) && (!has(self.matchExpressions) || self.matchExpressions.all(e,
                        !e.key.contains('fleetmetrics.dev/')))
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
                        x-kubernetes-validations:
                        - message: a key is no valid label key
                          rule: >-
                            self.all(key,
                            key.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'))
                    type: object
                required:
                - metric
                type: object
              prometheus:
                description: >-
                  PromQL, put to each member's Prometheus. The server needs --prometheus-service,
                  unless members name their own.
                nullable: true
                properties:
                  query:
                    description: >-
                      An instant query, whose series are added up. Every selector in it is confined
                      to this namespace.
                    maxLength: 4096
                    minLength: 1
                    type: string
                required:
                - query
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
                    pattern: ^[^\x00-\x20\x7f{}"\\]+$
                    type: string
                  path:
                    default: /metrics
                    description: It may have a query string.
                    maxLength: 512
                    minLength: 1
                    pattern: ^(/\.*[A-Za-z0-9_~:@-][A-Za-z0-9._~:@-]*)*/?(\?[^\x00-\x1f\x7f]*)?$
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
                  scheme:
                    description: By default, http. The member's API server does not check a pod's certificate.
                    enum:
                    - http
                    - https
                    nullable: true
                    type: string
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
            - message: give exactly one of object, pods, external, scrape and prometheus
              rule: "[has(self.object), has(self.pods), has(self.external), has(self.scrape), has(self.prometheus)].exists_one(given, given)"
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
            - message: forecast needs the source prometheus, which has the history
              rule: "!has(self.forecast) || has(self.prometheus)"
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
              forecast:
                description: "With a forecast: the load to be ready for, likewise."
                nullable: true
                type: string
              forecasts:
                description: How the forecasts of the first 100 members stand.
                items:
                  properties:
                    historyHours:
                      description: How many hours of its history have values.
                      format: int64
                      nullable: true
                      type: integer
                    member:
                      type: string
                    message:
                      description: How well it has done in its own trial, or why it adds nothing.
                      type: string
                    pattern:
                      description: "The one in use: hourly, daily or weekly."
                      nullable: true
                      type: string
                  required:
                  - member
                  - message
                  type: object
                nullable: true
                type: array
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetpodautoscalers.fleetmetrics.dev
spec:
  group: fleetmetrics.dev
  names:
    kind: FleetPodAutoscaler
    plural: fleetpodautoscalers
    shortNames:
    - fpa
    singular: fleetpodautoscaler
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.desiredScale
      name: Desired
      type: integer
    - jsonPath: .status.actualScale
      name: Actual
      type: integer
    - jsonPath: .status.replicasTerminating
      name: Terminating
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="VPAReady")].reason
      name: VPA
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The fleet-wide view of the same-named autoscaler in each member.
        properties:
          spec:
            default: {}
            description: >-
              The autoscaler of this name and namespace in each member, added up; and
              optionally a VPA in each.
            properties:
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
                    x-kubernetes-validations:
                    - message: a key is no valid label key
                      rule: >-
                        self.all(key,
                        key.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'))
                type: object
              source:
                default: HorizontalPodAutoscaler
                description: HorizontalPodAutoscaler, or Knative's PodAutoscaler.
                enum:
                - HorizontalPodAutoscaler
                - PodAutoscaler
                type: string
              vpa:
                description: >-
                  A VerticalPodAutoscaler to keep in each selected member. The server needs
                  --allow-vpa.
                properties:
                  resourcePolicy:
                    properties:
                      containerPolicies:
                        items:
                          properties:
                            containerName:
                              maxLength: 253
                              minLength: 1
                              type: string
                            controlledResources:
                              items:
                                maxLength: 253
                                minLength: 1
                                type: string
                              type: array
                            controlledValues:
                              enum:
                              - RequestsAndLimits
                              - RequestsOnly
                              type: string
                            maxAllowed:
                              additionalProperties:
                                pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                x-kubernetes-int-or-string: true
                              type: object
                            minAllowed:
                              additionalProperties:
                                pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                x-kubernetes-int-or-string: true
                              type: object
                            mode:
                              enum:
                              - Auto
                              - "Off"
                              type: string
                          required:
                          - containerName
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 128
                        type: array
                        x-kubernetes-list-map-keys:
                        - containerName
                        x-kubernetes-list-type: map
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  targetRef:
                    properties:
                      apiVersion:
                        maxLength: 253
                        minLength: 1
                        type: string
                      kind:
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  updatePolicy:
                    properties:
                      minReplicas:
                        format: int32
                        minimum: 1.0
                        type: integer
                      updateMode:
                        description: >-
                          By default Off, which only recommends. Recreate, InPlaceOrRecreate and Auto
                          evict pods.
                        enum:
                        - "Off"
                        - Initial
                        - Recreate
                        - InPlaceOrRecreate
                        - InPlace
                        - Auto
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - targetRef
                type: object
            type: object
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: ""
                reason: Starting
                status: Unknown
                type: Ready
            description: >-
              Totals leave out what is not known, and are unset if nothing is. They are whole
              only while Ready is True.
            nullable: true
            properties:
              actualScale:
                format: int64
                nullable: true
                type: integer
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
              desiredScale:
                format: int64
                nullable: true
                type: integer
              members:
                default: []
                description: Each selected member, by name.
                items:
                  properties:
                    absent:
                      description: It has no such autoscaler, which is no error.
                      type: boolean
                    actualScale:
                      format: int32
                      nullable: true
                      type: integer
                    desiredScale:
                      format: int32
                      nullable: true
                      type: integer
                    message:
                      description: Why it is stale, or why a number is missing.
                      nullable: true
                      type: string
                    name:
                      type: string
                    replicasTerminating:
                      format: int32
                      nullable: true
                      type: integer
                    stale:
                      description: It cannot be read. Any numbers are the last that were.
                      type: boolean
                    vpa:
                      description: How a member's VPA stands.
                      nullable: true
                      properties:
                        action:
                          description: "What is being done about it: Create, Update, Delete, Wait or NoAction."
                          enum:
                          - Create
                          - Update
                          - Delete
                          - Wait
                          - NoAction
                          type: string
                        message:
                          nullable: true
                          type: string
                        reason:
                          description: InSync, or why it is not.
                          enum:
                          - Conflict
                          - Overridden
                          - WriteFailed
                          - CRDNotInstalled
                          - Missing
                          - Outdated
                          - Unwanted
                          - Terminating
                          - ReadFailed
                          - NotReadYet
                          - InSync
                          type: string
                        recommendation:
                          description: As in the member's VPA.
                          nullable: true
                          properties:
                            containerRecommendations:
                              default: []
                              items:
                                properties:
                                  containerName:
                                    nullable: true
                                    type: string
                                  lowerBound:
                                    additionalProperties:
                                      description: A quantity, which may have been a bare integer.
                                      type: string
                                    nullable: true
                                    type: object
                                  target:
                                    additionalProperties:
                                      description: A quantity, which may have been a bare integer.
                                      type: string
                                    nullable: true
                                    type: object
                                  uncappedTarget:
                                    additionalProperties:
                                      description: A quantity, which may have been a bare integer.
                                      type: string
                                    nullable: true
                                    type: object
                                  upperBound:
                                    additionalProperties:
                                      description: A quantity, which may have been a bare integer.
                                      type: string
                                    nullable: true
                                    type: object
                                type: object
                              type: array
                          type: object
                      required:
                      - action
                      - reason
                      type: object
                  required:
                  - name
                  type: object
                type: array
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              replicasTerminating:
                description: Pods that are running and being deleted.
                format: int64
                nullable: true
                type: integer
              source:
                description: The kind that the numbers were read from.
                nullable: true
                type: string
            type: object
        required: []
        title: FleetPodAutoscaler
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetworkloads.fleetmetrics.dev
spec:
  group: fleetmetrics.dev
  names:
    kind: FleetWorkload
    plural: fleetworkloads
    shortNames:
    - fw
    singular: fleetworkload
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.target
      name: Target
      type: string
    - jsonPath: .spec.replicas
      name: Total
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready Pods
      type: integer
    - jsonPath: .status.shares
      name: Shares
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
          The scale of a workload across the fleet. Its total is divided among the
          members that run it.
        properties:
          spec:
            default: {}
            description: One replica count for a workload that runs in many members.
            properties:
              dryRun:
                description: Plan and report, and write nothing to members.
                nullable: true
                type: boolean
              failoverAfter:
                description: |-
                  How long a member may be unreachable, or its pods unschedulable, before others get those replicas. From 1s to
                  24h, or never for pods that must not run twice. By default 60s.
                maxLength: 32
                nullable: true
                pattern: ^(never|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                type: string
                x-kubernetes-validations:
                - message: failoverAfter must be from 1s to 24h, or never
                  rule: >-
                    self == 'never' || duration(self) >= duration('1s') && duration(self) <=
                    duration('24h')
              memberAutoscalers:
                description: |-
                  What becomes of a member whose target has an HPA or a ScaledObject. Under Conflict, the default, it is not written.
                  Under Floor its share is that autoscaler's minimum, so it goes on scaling up while the hub is down.
                enum:
                - Conflict
                - Floor
                - null
                nullable: true
                type: string
              memberSelector:
                description: >-
                  Selects members by their labels; by default, all. One that is deselected is
                  left as it is.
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
                    x-kubernetes-validations:
                    - message: a key is no valid label key
                      rule: >-
                        self.all(key,
                        key.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'))
                type: object
              placement:
                description: >-
                  The first entry that selects a member applies to it. One that none selects has
                  the defaults.
                items:
                  properties:
                    maxReplicas:
                      description: The most that each member gets. By default there is no limit.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    members:
                      description: >-
                        Selects members by their labels, where fleetmetrics.dev/member is the name. By
                        default, all.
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
                          x-kubernetes-validations:
                          - message: a key is no valid label key
                            rule: >-
                              self.all(key,
                              key.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'))
                      type: object
                    minReplicas:
                      description: What each member gets first, as far as the total goes. By default 0.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    tier:
                      description: >-
                        A higher tier gets only what the lower ones cannot take. By default 0. With any
                        tier, shares go by weight.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    weight:
                      description: |-
                        With 0, a member is drained down to minReplicas. Any other makes all shares go by weight, where they would follow
                        the load. A member that has none then has 1.
                      format: int32
                      maximum: 1000000.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                  type: object
                  x-kubernetes-validations:
                  - message: minReplicas cannot be above maxReplicas
                    rule: "!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas"
                maxItems: 64
                nullable: true
                type: array
              replicas:
                description: "The fleet's total. Leave it out if an autoscaler sets it: it is then seeded from what the members run."
                format: int32
                maximum: 1000000.0
                minimum: 0.0
                nullable: true
                type: integer
              spare:
                description: >-
                  Run replicas beyond the total, so that the loss of a member or a group starts
                  no pod.
                nullable: true
                properties:
                  forLossOf:
                    description: >-
                      member, the default, or the key of a member label such as region. Members with
                      the same value are lost together.
                    maxLength: 317
                    nullable: true
                    pattern: >-
                      ^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$
                    type: string
                  percent:
                    description: How much of the total is to be ready after that loss. By default 100.
                    format: int32
                    maximum: 100.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
              targetRef:
                description: >-
                  What is scaled, in this namespace of each member. By default, the Deployment of
                  this object's name.
                nullable: true
                properties:
                  apiVersion:
                    description: By default apps/v1.
                    maxLength: 317
                    nullable: true
                    pattern: ^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[a-z0-9]+$
                    type: string
                  kind:
                    description: Any kind that has a scale subresource. By default Deployment.
                    maxLength: 63
                    nullable: true
                    pattern: ^[A-Za-z][A-Za-z0-9]*$
                    type: string
                  name:
                    description: By default this object's own.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                type: object
              weightsFrom:
                description: Takes weights from a FleetMetric, in place of following the HPA's own metrics.
                nullable: true
                properties:
                  fleetMetric:
                    description: >-
                      A FleetMetric in this namespace. Each member's part of its stable window
                      replaces a weight that is not 0.
                    maxLength: 253
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                required:
                - fleetMetric
                type: object
            type: object
            x-kubernetes-validations:
            - message: "spare cannot go with failoverAfter: never, which is for pods that must not run twice"
              rule: "!has(self.spare) || !has(self.failoverAfter) || self.failoverAfter != 'never'"
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: ""
                reason: Starting
                status: Unknown
                type: Ready
            description: Written by the leader.
            nullable: true
            properties:
              conditions:
                default: []
                description: >-
                  Ready is True when every share is written, and nothing is failed over, refused,
                  stuck, in conflict or unplaced.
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
              followsLoad:
                description: True while each member gets what its own load needs.
                nullable: true
                type: boolean
              idleUsage:
                description: "With spares: what a pod has been seen to use merely by running. That much of each spare's usage is not load."
                items:
                  properties:
                    metric:
                      description: One of this workload's own, with its container or selector if it has one.
                      type: string
                    perPod:
                      description: In thousandths of a core, or of the metric's unit.
                      format: int64
                      type: integer
                  required:
                  - metric
                  - perPod
                  type: object
                nullable: true
                type: array
              inForce:
                description: Whether that total was being written to members, as it is not in a dry run.
                nullable: true
                type: boolean
              members:
                default: []
                description: Each selected member, by name.
                items:
                  properties:
                    assigned:
                      description: Its share of the total.
                      format: int32
                      type: integer
                    claimedBy:
                      description: >-
                        A tool that applies the target with a replica count, which its next run would
                        set or fail on.
                      nullable: true
                      type: string
                    drained:
                      description: True while it is marked as drained.
                      nullable: true
                      type: boolean
                    emptiedAt:
                      description: When it was scaled to zero, while it stays so.
                      nullable: true
                      type: string
                    keptReplicas:
                      description: A count that it keeps for the scale-down window, whatever its need.
                      format: int32
                      nullable: true
                      type: integer
                    loadPart:
                      description: "With weightsFrom: its part of the load that is in force, in millionths."
                      format: int32
                      nullable: true
                      type: integer
                    message:
                      description: Why it is not Active, or why its share is not the one that its weight gives.
                      nullable: true
                      type: string
                    minReplicas:
                      description: "Under Floor: the minimum of its own autoscaler, as last seen."
                      format: int32
                      nullable: true
                      type: integer
                    name:
                      description: As in kubectl get fleetmembers.
                      type: string
                    needed:
                      description: The count that the HPA would choose if it ran in this member alone.
                      format: int32
                      nullable: true
                      type: integer
                    proportion:
                      description: "Its claim on what is left of the total after members' needs: the count that it ran at first."
                      format: int32
                      nullable: true
                      type: integer
                    readyReplicas:
                      description: Its ready pods, as last seen.
                      format: int32
                      type: integer
                    replicas:
                      description: The target's count there, as last seen.
                      format: int32
                      nullable: true
                      type: integer
                    spare:
                      description: What it runs beyond its share, for the loss of other members.
                      format: int32
                      nullable: true
                      type: integer
                    state:
                      description: Active, Absent, Unreachable, Refused, FailedOver, Full, Unhealthy or Conflict.
                      type: string
                  required:
                  - assigned
                  - name
                  - readyReplicas
                  - state
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this is about.
                format: int64
                nullable: true
                type: integer
              readyReplicas:
                description: The ready pods in the members that answer and have a share.
                format: int32
                nullable: true
                type: integer
              replicas:
                description: The total that was accepted, whether or not it all runs.
                format: int32
                nullable: true
                type: integer
              seededWithZero:
                description: >-
                  True while the total is 0 only because nothing ran. It is seeded again if
                  members turn out to run pods.
                nullable: true
                type: boolean
              selector:
                description: For autoscalers, which need one. It matches no pod.
                nullable: true
                type: string
              shares:
                description: The first members' shares, in a line.
                nullable: true
                type: string
              spareReplicas:
                description: The replicas that run beyond the total, for the loss of a member or a group.
                format: int32
                nullable: true
                type: integer
              target:
                description: What is scaled, as KIND/NAME.
                nullable: true
                type: string
              unplacedReplicas:
                description: The part of the total that no member can take.
                format: int32
                nullable: true
                type: integer
            type: object
        required: []
        title: FleetWorkload
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
