# On the hub: keeps the Deployment web at 60% CPU over all the members that run it.
apiVersion: fleetmetrics.dev/v1alpha1
kind: FleetWorkload
metadata: {name: web}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: fleetmetrics.dev/v1alpha1, kind: FleetWorkload, name: web}
  maxReplicas: 200
  metrics:
  - type: Object
    object:
      describedObject: {apiVersion: fleetmetrics.dev/v1alpha1, kind: FleetWorkload, name: web}
      metric: {name: cpu}
      target: {type: AverageValue, averageValue: "60"}
