# Scales the Deployment worker up on held answers, but never down while a member is missing.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: worker}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
  maxReplicas: 50
  metrics:
  # This one goes on giving a value.
  - type: Object
    object:
      describedObject: {apiVersion: v1, kind: Service, name: jobs}
      metric:
        name: queue_depth
        selector:
          matchLabels: {fleetmetrics.dev/expect: all, fleetmetrics.dev/on-failure: hold}
      target: {type: AverageValue, averageValue: "10"}
  # This one fails, and an HPA does not scale down while any of its metrics does.
  - type: Object
    object:
      describedObject: {apiVersion: v1, kind: Service, name: jobs}
      metric:
        name: queue_depth
        selector:
          matchLabels: {fleetmetrics.dev/expect: all, fleetmetrics.dev/on-failure: fail}
      target: {type: AverageValue, averageValue: "10"}
