{{- if include "fleet-metrics.runs" . }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "fleet-metrics.metadata" (list . "fleet-metrics" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "fleet-metrics.label" . | nindent 6 }}
  endpoints:
  - {port: metrics, interval: 30s}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "fleet-metrics.metadata" (list . "fleet-metrics" .Values.prometheusRule.labels) }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "fleet-metrics.metadata" (list . "fleet-metrics-dashboard" .Values.dashboard.labels) }}
data:
  fleet-metrics.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
{{- end }}
