# On the hub: one worker for every ten jobs that wait anywhere in the fleet.
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
      - {name: main, image: "busybox:1.37", command: [sleep, infinity]}
---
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
      metric: {name: queue_depth}
      target: {type: AverageValue, averageValue: "10"}
