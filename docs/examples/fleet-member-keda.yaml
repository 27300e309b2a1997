# On the hub: scales worker on what each member's KEDA measures for its ScaledObject named meter.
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
  - type: External
    external:
      metric:
        # With scalingModifiers. Without, use the name in the member's HPA keda-hpa-meter, such as s0-redis-jobs.
        name: composite-metric
        selector:
          matchLabels: {scaledobject.keda.sh/name: meter}
      target: {type: AverageValue, averageValue: "10"}
