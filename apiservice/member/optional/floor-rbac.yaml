# In a member, for --allow-scale and memberAutoscalers: Floor. A target that has no autoscaler needs scale-rbac.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-metrics-floor
rules:
# The only writes: an autoscaler's minimum, with a label and two annotations.
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list, watch, patch]
- apiGroups: [keda.sh]
  resources: [scaledobjects]
  verbs: [get, list, watch, patch]
# To see a target's count and pods.
- apiGroups: ["*"]
  resources: ["*/scale"]
  verbs: [get]
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleet-metrics-floor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleet-metrics-floor
subjects:
- kind: ServiceAccount
  name: hub
  namespace: fleet-metrics-member
