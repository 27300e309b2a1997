{{- $members := .Values.members }}
{{- if and (include "fleet-metrics.runs" .) (or $members.adapters $members.clusterProfileProviders) }}
apiVersion: v1
kind: ConfigMap
{{ include "fleet-metrics.metadata" (list . "fleet-metrics") }}
data:
  {{- with $members.clusterProfileProviders }}
  providers.json: {{ dict "providers" . | toJson | quote }}
  {{- end }}
  {{- with $members.adapters }}
  adapters.yaml: |
    users:
    - name: pod
      user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}
    clusters:
    {{- range $name, $adapter := . }}
    - name: {{ quote $name }}
      cluster:
        server: {{ quote .server }}
        certificate-authority-data: {{ b64enc .caBundle }}
        {{- with .tlsServerName }}
        tls-server-name: {{ quote . }}
        {{- end }}
    {{- end }}
    contexts:
    {{- range $name, $adapter := . }}
    - name: {{ quote $name }}
      context:
        cluster: {{ quote $name }}
        user: pod
        extensions:
        - name: fleetmetrics.dev
          extension: {{ merge (dict "name" $name) (pick . "labels" "metrics") | toJson }}
    {{- end }}
  {{- end }}
{{- end }}
