{{- if and .Values.networkPolicy.enabled (include "fleet-metrics.runs" .) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "fleet-metrics.metadata" (list . "fleet-metrics") }}
spec:
  podSelector:
    matchLabels:
      {{- include "fleet-metrics.label" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 6443}]
    {{- with .Values.networkPolicy.apiFrom }}
    from: {{ toJson . }}
    {{- end }}
  {{- with .Values.networkPolicy.metricsFrom }}
  - ports: [{port: 8080}]
    from: {{ toJson . }}
  {{- end }}
{{- end }}
