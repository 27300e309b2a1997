{{- if include "fleet-metrics.runs" . }}
{{- if eq .Values.tls.mode "generated" }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
{{ include "fleet-metrics.metadata" (list . .Values.tls.secretName) }}
data:
  {{- include "fleet-metrics.generated" . | nindent 2 }}
{{- else if eq .Values.tls.mode "cert-manager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "fleet-metrics.metadata" (list . "fleet-metrics") }}
spec:
  secretName: {{ .Values.tls.secretName }}
  dnsNames: {{ include "fleet-metrics.hosts" . }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ .Values.tls.issuerRef | default (dict "name" "fleet-metrics-ca") | toJson }}
{{- if not .Values.tls.issuerRef }}
---
# A CA of long life, so that renewing the certificate never changes what the hub must trust.
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "fleet-metrics.metadata" (list . "fleet-metrics-ca") }}
spec:
  isCA: true
  commonName: fleet-metrics CA
  secretName: fleet-metrics-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: fleet-metrics-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "fleet-metrics.metadata" (list . "fleet-metrics-self-signed") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "fleet-metrics.metadata" (list . "fleet-metrics-ca") }}
spec:
  ca: {secretName: fleet-metrics-ca}
{{- end }}
{{- end }}
{{- end }}
