{{- if and (include "fleet-metrics.registers" .) (has "stage-pod-autoscaler" .Values.controllers) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-metrics-stage-pod-autoscaler
rules:
- apiGroups: [serving.knative.dev]
  resources: [stagepodautoscalers]
  verbs: [list, watch]
- apiGroups: [serving.knative.dev]
  resources: [stagepodautoscalers/status]
  verbs: [patch]
- apiGroups: [autoscaling.internal.knative.dev]
  resources: [podautoscalers]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
{{- include "fleet-metrics.binding" (dict "root" . "name" "fleet-metrics-stage-pod-autoscaler") }}
{{- end }}
