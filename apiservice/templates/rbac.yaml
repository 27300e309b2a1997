{{- if include "fleet-metrics.registers" . }}
{{- $reconciles := not (has "none" .Values.controllers) }}
{{- $kinds := list }}
{{- range $controller, $kind := dict "fleet-metric" "fleetmetrics" "fleet-pod-autoscaler" "fleetpodautoscalers"
  "fleet-workload" "fleetworkloads" }}
  {{- if has $controller $.Values.controllers }}{{ $kinds = append $kinds $kind }}{{ end }}
{{- end }}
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
{{- with $kinds }}
# To reconcile our own kinds.
- apiGroups: [fleetmetrics.dev]
  resources: [{{ join ", " . }}]
  verbs: [list, watch]
- apiGroups: [fleetmetrics.dev]
  resources: [{{ join "/status, " . }}/status]
  verbs: [patch]
{{- end }}
{{- if or (has "fleet-workload" .Values.controllers) (has "hpa-events" .Values.controllers) }}
# To know which metrics each HPA reads, and at what target.
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch]
{{- end }}
{{- if has "hpa-events" .Values.controllers }}
# To know which pods an HPA asks about, so that an Event goes only to the HPA that it concerns.
- apiGroups: [apps]
  resources: [deployments/scale, replicasets/scale, statefulsets/scale]
  verbs: [get]
{{- end }}
{{- if has "fleet-workload" .Values.controllers }}
# To seed a FleetWorkload's total, and for the finalizer of one that sets members' minimums.
- apiGroups: [fleetmetrics.dev]
  resources: [fleetworkloads, fleetworkloads/scale]
  verbs: [patch]
{{- end }}
{{- if $reconciles }}
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
{{- end }}
{{- include "fleet-metrics.binding" (dict "root" . "name" "fleet-metrics") }}
{{- /* To read the CAs of the hub's front proxy and clients. */}}
{{- include "fleet-metrics.binding" (dict "root" . "name" "fleet-metrics-authentication-reader"
  "namespace" "kube-system" "role" "extension-apiserver-authentication-reader") }}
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
{{- if .Values.members.adapters }}
{{- include "fleet-metrics.binding" (dict "root" . "name" "fleet-metrics-adapters" "role" "fleet-metrics-reader") }}
{{- end }}
{{- if include "fleet-metrics.shares" . }}
---
# Replicas share their held answers here. It is made empty, since RBAC cannot limit create by name.
apiVersion: v1
kind: Secret
{{ include "fleet-metrics.metadata" (list . "fleet-metrics-held") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleet-metrics-held
  namespace: {{ quote .Release.Namespace }}
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [fleet-metrics-held]
  verbs: [list, watch, patch]
{{- include "fleet-metrics.binding" (dict "root" . "name" "fleet-metrics-held" "namespace" .Release.Namespace) }}
{{- end }}
{{- if $reconciles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleet-metrics-leader-election
  namespace: {{ quote .Release.Namespace }}
rules:
# RBAC cannot limit create by name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [fleet-metrics]
  verbs: [get, update]
{{- include "fleet-metrics.binding" (dict "root" . "name" "fleet-metrics-leader-election" "namespace" .Release.Namespace) }}
{{- end }}
{{- end }}
