# Written by apiservice/render, from templates/source-rbac.yaml.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleet-metrics-secrets
  namespace: "fleet-metrics"
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleet-metrics-secrets
  namespace: "fleet-metrics"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fleet-metrics-secrets
subjects:
- kind: ServiceAccount
  name: fleet-metrics
  namespace: "fleet-metrics"
