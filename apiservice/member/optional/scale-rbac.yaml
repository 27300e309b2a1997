# In a member, for --allow-scale. A RoleBinding in place of the one below limits it to a namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-metrics-scale
rules:
# The only write. Name resources here, such as deployments/scale, to allow no other kinds.
- apiGroups: ["*"]
  resources: ["*/scale"]
  verbs: [get, patch]
# A scale cannot be watched, so these kinds are watched whole.
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets]
  verbs: [list, watch]
# For readiness, and for the requests behind cpu and memory.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
# To leave alone what an HPA here scales, or a ScaledObject, which has no HPA while it is paused.
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch]
- apiGroups: [keda.sh]
  resources: [scaledobjects]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleet-metrics-scale
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleet-metrics-scale
subjects:
- kind: ServiceAccount
  name: hub
  namespace: fleet-metrics-member
