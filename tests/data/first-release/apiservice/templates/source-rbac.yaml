{{- if include "fleet-metrics.registers" . }}
{{- range $source := .Values.members.sources }}
{{- $name := printf "fleet-metrics-%s" $source }}
{{- $namespaces := $.Values.members.namespaces | default (list $.Release.Namespace) }}
{{- if eq $source "karmada" }}
{{- $namespaces = $.Values.members.karmadaSecretNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
- apiGroups: [cluster.karmada.io]
  resources: [clusters]
  verbs: [list, watch]
{{- include "fleet-metrics.binding" (dict "root" $ "name" $name) }}
{{- end }}
{{- range $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
rules:
{{- if eq $source "cluster-profile" }}
- apiGroups: [multicluster.x-k8s.io]
  resources: [clusterprofiles]
  verbs: [list, watch]
{{- else }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
{{- end }}
{{- include "fleet-metrics.binding" (dict "root" $ "name" $name "namespace" .) }}
{{- end }}
{{- end }}
{{- end }}
