{{/* Names are fixed: a hub has one server for each API, and the docs and scripts can then name them. */}}

{{- define "fleet-metrics.label" -}}
app.kubernetes.io/name: fleet-metrics
{{- end }}

{{/* Takes the root, a name and optionally more labels. */}}
{{- define "fleet-metrics.metadata" -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels:
    {{- include "fleet-metrics.label" . | nindent 4 }}
    {{- range $labels := slice . 2 }}
    {{- with $labels }}{{ toYaml . | nindent 4 }}{{ end }}
    {{- end }}
{{- end }}

{{- define "fleet-metrics.runs" }}{{ if ne .Values.layout "control-plane" }}true{{ end }}{{ end }}
{{- define "fleet-metrics.registers" }}{{ if ne .Values.layout "host" }}true{{ end }}{{ end }}

{{- define "fleet-metrics.hosts" -}}
["fleet-metrics.{{ .Release.Namespace }}.svc", "fleet-metrics.{{ .Release.Namespace }}.svc.cluster.local"]
{{- end }}

{{/* The data of the generated Secret: the cluster's if it has one. It is made once, for all that use it. */}}
{{- define "fleet-metrics.generated" }}
{{- if not (hasKey . "generated") }}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace .Values.tls.secretName).data | default dict }}
  {{- if not (and (get $data "ca.crt") (get $data "tls.crt") (get $data "tls.key")) }}
    {{- $hosts := include "fleet-metrics.hosts" . | fromJsonArray }}
    {{- $ca := genCA "fleet-metrics CA" 3650 }}
    {{- $pair := genSignedCert "fleet-metrics" nil $hosts 3650 $ca }}
    {{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
  {{- end }}
  {{- $_ := set . "generated" $data }}
{{- end }}
{{- toYaml .generated }}
{{- end }}

{{/*
Binds a role to the server's account. Takes root, name, and optionally namespace (else it is cluster-wide)
and role (else one of the same name).
*/}}
{{- define "fleet-metrics.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not .namespace }}Cluster{{ end }}RoleBinding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ if not .namespace }}Cluster{{ end }}Role
  name: {{ .role | default .name }}
subjects:
- kind: ServiceAccount
  name: fleet-metrics
  namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
