# Written by apiservice/render, from templates/knative-rbac.yaml.
# For --controllers=knative-metric.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-metrics-knative
rules:
- apiGroups: [autoscaling.internal.knative.dev]
  resources: [metrics]
  verbs: [list, watch]
- apiGroups: [autoscaling.internal.knative.dev]
  resources: [metrics/status]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleet-metrics-knative
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleet-metrics-knative
subjects:
- kind: ServiceAccount
  name: fleet-metrics
  namespace: "fleet-metrics"
