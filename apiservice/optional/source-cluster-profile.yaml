# Written by apiservice/render, from templates/source-rbac.yaml.
# For --member-source=cluster-profile. Repeat it for each --member-namespace.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleet-metrics-cluster-profile
  namespace: "fleet-metrics"
rules:
- apiGroups: [multicluster.x-k8s.io]
  resources: [clusterprofiles]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleet-metrics-cluster-profile
  namespace: "fleet-metrics"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fleet-metrics-cluster-profile
subjects:
- kind: ServiceAccount
  name: fleet-metrics
  namespace: "fleet-metrics"
