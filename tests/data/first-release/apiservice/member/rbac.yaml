# For each member cluster: an account with all that the hub needs there, and a token for it.
apiVersion: v1
kind: Namespace
metadata:
  name: fleet-metrics-member
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hub
  namespace: fleet-metrics-member
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: hub-token
  namespace: fleet-metrics-member
  annotations:
    kubernetes.io/service-account.name: hub
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-metrics-member
rules:
- apiGroups: [custom.metrics.k8s.io]
  resources: ["*"]
  verbs: [get]
- apiGroups: [external.metrics.k8s.io]
  resources: ["*"]
  verbs: [list]
- apiGroups: [metrics.k8s.io]
  resources: [pods, nodes]
  verbs: [get, list]
# This namespace's UID identifies the cluster, so that two entries for it count once.
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleet-metrics-member
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleet-metrics-member
subjects:
- kind: ServiceAccount
  name: hub
  namespace: fleet-metrics-member
