apiVersion: v1
kind: ServiceAccount
{{ include "fleet-metrics.metadata" (list . "fleet-metrics") }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- if eq .Values.layout "control-plane" }}
---
# The pods run in another cluster, so no token can be projected into them.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
{{ include "fleet-metrics.metadata" (list . "fleet-metrics-token") }}
  annotations:
    kubernetes.io/service-account.name: fleet-metrics
{{- end }}
