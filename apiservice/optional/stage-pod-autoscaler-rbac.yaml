# Written by apiservice/render, from templates/stage-pod-autoscaler-rbac.yaml.
# For --controllers=stage-pod-autoscaler.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-metrics-stage-pod-autoscaler
rules:
- apiGroups: [serving.knative.dev]
  resources: [stagepodautoscalers]
  verbs: [list, watch]
- apiGroups: [serving.knative.dev]
  resources: [stagepodautoscalers/status]
  verbs: [patch]
- apiGroups: [autoscaling.internal.knative.dev]
  resources: [podautoscalers]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleet-metrics-stage-pod-autoscaler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleet-metrics-stage-pod-autoscaler
subjects:
- kind: ServiceAccount
  name: fleet-metrics
  namespace: "fleet-metrics"
