{{- /* Settings that the server would refuse only once it is in a pod. */}}
{{- if and (has "none" .Values.controllers) (gt (len .Values.controllers) 1) }}
  {{- fail "controllers cannot have both none and a kind" }}
{{- end }}
{{- if and (has "knative-metric" .Values.controllers) (not .Values.allowScrape) }}
  {{- fail "the controller knative-metric needs allowScrape: true" }}
{{- end }}
{{- if and .Values.members.adapters (ne .Values.layout "hub") }}
  {{- fail "members.adapters needs layout: hub, since they are called with the pod's own token" }}
{{- end }}
{{- if and (include "fleet-metrics.runs" .) (has "cluster-profile" .Values.members.sources) (not .Values.members.clusterProfileProviders) }}
  {{- fail "the source cluster-profile needs members.clusterProfileProviders" }}
{{- end }}
