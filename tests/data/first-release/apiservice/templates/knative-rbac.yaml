{{- if and (include "fleet-metrics.registers" .) (has "knative-metric" .Values.controllers) }}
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
{{- include "fleet-metrics.binding" (dict "root" . "name" "fleet-metrics-knative") }}
{{- end }}
