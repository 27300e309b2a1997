# On the hub: one worker for every ten jobs, in the members where those jobs wait.
apiVersion: fleetmetrics.dev/v1alpha1
kind: FleetWorkload
metadata: {name: worker}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: worker}
spec:
  scaleTargetRef: {apiVersion: fleetmetrics.dev/v1alpha1, kind: FleetWorkload, name: worker}
  maxReplicas: 200
  metrics:
  - type: Object
    object:
      describedObject: {apiVersion: v1, kind: Service, name: jobs}
      metric: {name: queue_depth}
      target: {type: AverageValue, averageValue: "10"}
