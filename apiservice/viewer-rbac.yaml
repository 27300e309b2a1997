# For people who run `kubectl get fleetmembers`. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-metrics-member-viewer
rules:
- apiGroups: [status.fleetmetrics.dev]
  resources: [fleetmembers]
  verbs: [get, list]
