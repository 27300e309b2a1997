apiVersion: v1
kind: Service
{{ include "fleet-metrics.metadata" (list . "fleet-metrics") }}
spec:
  {{- if include "fleet-metrics.runs" . }}
  selector:
    {{- include "fleet-metrics.label" . | nindent 4 }}
  ports:
  - {name: https, port: {{ .Values.service.port }}, targetPort: https}
  - {name: metrics, port: 8080, targetPort: metrics}
  {{- else }}
  type: ExternalName
  externalName: {{ .Values.controlPlane.externalName | default (include "fleet-metrics.hosts" . | fromJsonArray | last) }}
  {{- end }}
