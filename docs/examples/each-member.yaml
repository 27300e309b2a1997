# In every cluster, each with its own installation: an equal share of the workers that the whole fleet needs.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: worker}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
  maxReplicas: 50
  metrics:
  - type: Object
    object:
      describedObject: {apiVersion: v1, kind: Service, name: jobs}
      metric:
        name: queue_depth
        selector:
          matchLabels: {fleetmetrics.dev/merge: avg}
      target: {type: AverageValue, averageValue: "10"}
