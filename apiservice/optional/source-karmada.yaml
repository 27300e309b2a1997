# Written by apiservice/render, from templates/source-rbac.yaml.
# For --member-source=karmada. Repeat the Role for each namespace that a Cluster's secretRef names.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-metrics-karmada
rules:
- apiGroups: [cluster.karmada.io]
  resources: [clusters]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleet-metrics-karmada
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleet-metrics-karmada
subjects:
- kind: ServiceAccount
  name: fleet-metrics
  namespace: "fleet-metrics"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleet-metrics-karmada
  namespace: "karmada-cluster"
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleet-metrics-karmada
  namespace: "karmada-cluster"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fleet-metrics-karmada
subjects:
- kind: ServiceAccount
  name: fleet-metrics
  namespace: "fleet-metrics"
