# On a hub whose own adapter has joined as the member `hub`: an HPA that reads that adapter alone.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: local}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: local}
  maxReplicas: 50
  metrics:
  - type: Object
    object:
      describedObject: {apiVersion: v1, kind: Service, name: jobs}
      metric:
        name: queue_depth
        selector:
          matchLabels: {fleetmetrics.dev/member: hub}
      target: {type: AverageValue, averageValue: "10"}
