# On the hub: up to 4 workers in each member labelled site=own, and the rest in the others.
apiVersion: fleetmetrics.dev/v1alpha1
kind: FleetWorkload
metadata: {name: worker}
spec:
  placement:
  - members: {matchLabels: {site: own}}
    maxReplicas: 4
  - tier: 1
