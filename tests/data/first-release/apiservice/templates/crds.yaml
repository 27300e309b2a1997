{{- /* Templates, since Helm never upgrades what is in crds/. Kept, since deleting one deletes users' objects. */}}
{{- if and .Values.crds (include "fleet-metrics.registers" .) }}
{{- range rest (splitList "\n---\n" (printf "\n%s" (.Files.Get "crds.yaml"))) }}
---
{{ merge (fromYaml .) (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
