# Written by apiservice/render, from templates/source-rbac.yaml.
# For --member-source=cluster-api. Repeat it for each --member-namespace.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleet-metrics-cluster-api
  namespace: "default"
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleet-metrics-cluster-api
  namespace: "default"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fleet-metrics-cluster-api
subjects:
- kind: ServiceAccount
  name: fleet-metrics
  namespace: "fleet-metrics"
