# In a member, for --allow-scrape. A RoleBinding in place of the one below limits it to a namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-metrics-scrape
rules:
- apiGroups: [""]
  resources: [services, pods/proxy]
  verbs: [get]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleet-metrics-scrape
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleet-metrics-scrape
subjects:
- kind: ServiceAccount
  name: hub
  namespace: fleet-metrics-member
