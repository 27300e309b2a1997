# Written by apiservice/render, from templates/rbac.yaml.
---
# Replicas share their held answers here. It is made empty, since RBAC cannot limit create by name.
apiVersion: v1
kind: Secret
metadata:
  name: fleet-metrics-held
  namespace: "fleet-metrics"
  labels:
    app.kubernetes.io/name: fleet-metrics
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-metrics
rules:
# To ask who a caller is, and what it may do.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
# This namespace's UID identifies the installation, which is how it notices a loop.
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
# To reconcile our own kinds.
- apiGroups: [fleetmetrics.dev]
  resources: [fleetmetrics, fleetpodautoscalers, fleetworkloads]
  verbs: [list, watch]
- apiGroups: [fleetmetrics.dev]
  resources: [fleetmetrics/status, fleetpodautoscalers/status, fleetworkloads/status]
  verbs: [patch]
# To know which metrics each HPA reads, and at what target.
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch]
# To know which pods an HPA asks about, so that an Event goes only to the HPA that it concerns.
- apiGroups: [apps]
  resources: [deployments/scale, replicasets/scale, statefulsets/scale]
  verbs: [get]
# To seed a FleetWorkload's total, and for the finalizer of one that sets members' minimums.
- apiGroups: [fleetmetrics.dev]
  resources: [fleetworkloads, fleetworkloads/scale]
  verbs: [patch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
---
# Whoever may view a namespace may view these in it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-metrics-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [fleetmetrics.dev]
  resources: [fleetworkloads, fleetworkloads/scale, fleetmetrics]
  verbs: [get, list, watch]
---
# These objects reach every member, so this is in no built-in role, and is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-metrics-edit
rules:
- apiGroups: [fleetmetrics.dev]
  resources: [fleetworkloads, fleetworkloads/scale, fleetmetrics]
  verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleet-metrics
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleet-metrics
subjects:
- kind: ServiceAccount
  name: fleet-metrics
  namespace: "fleet-metrics"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleet-metrics-held
  namespace: "fleet-metrics"
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [fleet-metrics-held]
  verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleet-metrics-leader-election
  namespace: "fleet-metrics"
rules:
# RBAC cannot limit create by name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [fleet-metrics]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleet-metrics-authentication-reader
  namespace: "kube-system"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
- kind: ServiceAccount
  name: fleet-metrics
  namespace: "fleet-metrics"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleet-metrics-held
  namespace: "fleet-metrics"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fleet-metrics-held
subjects:
- kind: ServiceAccount
  name: fleet-metrics
  namespace: "fleet-metrics"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleet-metrics-leader-election
  namespace: "fleet-metrics"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fleet-metrics-leader-election
subjects:
- kind: ServiceAccount
  name: fleet-metrics
  namespace: "fleet-metrics"
