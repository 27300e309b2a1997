# On the hub, which runs KEDA: scales worker on a queue that all members share, down to zero.
apiVersion: fleetmetrics.dev/v1alpha1
kind: FleetWorkload
metadata: {name: worker}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: worker}
spec:
  scaleTargetRef: {apiVersion: fleetmetrics.dev/v1alpha1, kind: FleetWorkload, name: worker}
  maxReplicaCount: 200
  triggers:
  - type: redis
    metadata: {address: "redis.shop.svc:6379", listName: jobs, listLength: "10"}
