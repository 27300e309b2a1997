{{- define "fleet-metrics.apiServiceHead" }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: {{ . }}
{{- end }}

{{- /* Helm deletes a hook's namesake before it makes the hook, and this one after: a deletion with no Job. */}}
{{- define "fleet-metrics.deleteApiService" }}
{{- include "fleet-metrics.apiServiceHead" .name }}
  annotations:
    helm.sh/hook: {{ .when }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  group: {{ (splitn "." 2 .name)._1 }}
  version: {{ (splitn "." 2 .name)._0 }}
  groupPriorityMinimum: 1
  versionPriority: 1
{{- end }}

{{- if include "fleet-metrics.registers" . }}
{{- $priorities := dict
  "custom" (dict "v1beta2.custom.metrics.k8s.io" 200 "v1beta1.custom.metrics.k8s.io" 100)
  "external" (dict "v1beta1.external.metrics.k8s.io" 100)
  "resource" (dict "v1beta1.metrics.k8s.io" 200 "v1.metrics.k8s.io" 100)
  "status" (dict "v1alpha1.status.fleetmetrics.dev" 100) }}
{{- $wanted := dict }}
{{- $groups := list }}
{{- range $api, $isOn := .Values.apiServices }}
  {{- range $name, $priority := ternary (get $priorities $api) dict $isOn }}
    {{- $_ := set $wanted $name $priority }}
    {{- $groups = append $groups (splitn "." 2 $name)._1 }}
  {{- end }}
{{- end }}

{{- $mode := ternary "own" .Values.tls.mode (eq .Values.layout "control-plane") }}
{{- $caBundle := "" }}
{{- if eq $mode "generated" }}
  {{- $caBundle = get (include "fleet-metrics.generated" . | fromYaml) "ca.crt" }}
{{- else if eq $mode "own" }}
  {{- $caBundle = required "the hub needs the serving certificate's CA: --set-file tls.caBundle=FILE" .Values.tls.caBundle | b64enc }}
{{- end }}
{{- $settings := list $caBundle .Values.service.port | toJson | sha256sum }}

{{- /*
Helm will not overwrite another's object, and a patch would keep its TLS settings. So a group that is taken over is
written by hooks, which also wait for the pods if --wait is given. What they make is marked as the release's, and
the next upgrade adopts it. Helm 3 changes nothing as it adopts, so with other settings the hooks run again instead.
*/}}
{{- $foreign := list }}
{{- $hookedGroups := list }}
{{- $unwanted := list }}
{{- range (lookup "apiregistration.k8s.io/v1" "APIService" "" "").items }}
  {{- $owner := "the API server itself" }}
  {{- with .spec.service }}{{ $owner = printf "%s/%s" .namespace .name }}{{ end }}
  {{- $isOurs := eq $owner (printf "%s/fleet-metrics" $.Release.Namespace) }}
  {{- /* Any version counts: HPAs use the one that the group prefers, whoever serves it. */}}
  {{- $isForeign := and (not $isOurs) (has .spec.group $groups) }}
  {{- $hookedWith := and $isOurs (dig "annotations" "fleetmetrics.dev/settings" "" .metadata) }}
  {{- if $isForeign }}
    {{- $foreign = append $foreign (printf "%s is served by %s" .metadata.name $owner) }}
  {{- end }}
  {{- if or $isForeign (and $hookedWith (ne $hookedWith $settings)) }}
    {{- $hookedGroups = append $hookedGroups .spec.group }}
  {{- end }}
  {{- if and (or $isForeign $hookedWith) (not (hasKey $wanted .metadata.name)) }}
    {{- $unwanted = append $unwanted .metadata.name }}
  {{- end }}
{{- end }}
{{- if and $foreign (not .Values.takeOver) }}
  {{- fail (printf "%s. Switch that API off in apiServices, or set takeOver: true after reading \"When the hub has an adapter\" in docs/install.md" (join "; " $foreign)) }}
{{- end }}
{{- range $unwanted }}
{{- include "fleet-metrics.deleteApiService" (dict "name" . "when" "post-install,post-upgrade") }}
{{- end }}

{{- range $name, $priority := $wanted }}
{{- $parts := splitn "." 2 $name }}
{{- $isHook := has $parts._1 $hookedGroups }}
{{- $annotations := dict }}
{{- if eq $mode "cert-manager" }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/fleet-metrics" $.Release.Namespace) }}
{{- end }}
{{- if $isHook }}
  {{- $_ := merge $annotations (dict "fleetmetrics.dev/settings" $settings
    "helm.sh/hook" "post-install,post-upgrade,post-rollback" "helm.sh/hook-delete-policy" "before-hook-creation"
    "meta.helm.sh/release-name" $.Release.Name "meta.helm.sh/release-namespace" $.Release.Namespace) }}
  {{- include "fleet-metrics.deleteApiService" (dict "name" $name "when" "pre-delete") }}
{{- end }}
{{- include "fleet-metrics.apiServiceHead" $name }}
  labels:
    {{- include "fleet-metrics.label" $ | nindent 4 }}
    {{- if $isHook }}
    app.kubernetes.io/managed-by: Helm
    {{- end }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  group: {{ $parts._1 }}
  version: {{ $parts._0 }}
  groupPriorityMinimum: 100
  versionPriority: {{ $priority }}
  service: {namespace: {{ quote $.Release.Namespace }}, name: fleet-metrics, port: {{ $.Values.service.port }}}
  {{- with $caBundle }}
  caBundle: {{ . }}
  {{- end }}
{{- end }}
{{- end }}
