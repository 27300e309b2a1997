{{- if include "fleet-metrics.runs" . }}
{{- $members := .Values.members }}
{{- $isHost := eq .Values.layout "host" }}
{{- /* After --reuse-values from a release without them, these two are not set. */}}
{{- $ocm := $members.ocm | default dict }}
{{- $prometheus := .Values.prometheus | default dict }}
{{- $hasConfig := or $members.adapters $members.clusterProfileProviders $ocm.proxyCaBundle }}
apiVersion: apps/v1
kind: Deployment
{{ include "fleet-metrics.metadata" (list . "fleet-metrics") }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "fleet-metrics.label" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "fleet-metrics.label" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := deepCopy .Values.podAnnotations }}
      {{- with $members.clusterProfileProviders }}
        {{- $_ := set $annotations "fleetmetrics.dev/providers" (toJson . | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: fleet-metrics
      automountServiceAccountToken: {{ not $isHost }}
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        {{- with .Values.runAsUser }}
        runAsUser: {{ int64 . }}
        {{- end }}
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            {{- include "fleet-metrics.label" $ | nindent 12 }}
      {{- end }}
      {{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
      {{- range . }}
      - name: {{ quote . }}
      {{- end }}
      {{- end }}
      containers:
      - name: fleet-metrics
        {{- $repository := required "no image is published: build the Dockerfile, push it, and set image.repository" .Values.image.repository }}
        image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - serve
        - --secure-port=6443
        - --metrics-bind-address=:8080
        - --tls-cert-file=/etc/fleet-metrics/tls/tls.crt
        - --tls-private-key-file=/etc/fleet-metrics/tls/tls.key
        - --shutdown-delay-duration=5s
        {{- if $isHost }}
        - --kubeconfig=/etc/fleet-metrics/hub/kubeconfig
        {{- end }}
        {{- if $members.secretName }}
        - --member-kubeconfig=/etc/fleet-metrics/members
        {{- end }}
        {{- if $members.adapters }}
        - --member-kubeconfig=/etc/fleet-metrics/config/adapters.yaml
        {{- end }}
        {{- if $members.clusterProfileProviders }}
        - --clusterprofile-provider-file=/etc/fleet-metrics/config/providers.json
        {{- end }}
        {{- if $ocm.proxyCaBundle }}
        - --ocm-proxy-ca-file=/etc/fleet-metrics/config/ocm-proxy-ca.crt
        {{- end }}
        {{- $controllers := deepCopy .Values.controllers | sortAlpha | join "," }}
        {{- if ne $controllers "fleet-metric,fleet-pod-autoscaler,fleet-workload,hpa-events" }}
        - --controllers={{ $controllers }}
        {{- end }}
        {{- if .Values.allowScale }}
        - --allow-scale
        {{- end }}
        {{- if .Values.allowScrape }}
        - --allow-scrape
        {{- end }}
        {{- if .Values.allowVpa }}
        - --allow-vpa
        {{- end }}
        {{- if not (include "fleet-metrics.shares" .) }}
        - --share-held=false
        {{- end }}
        {{- range $flag, $values := dict
          "member-source" (include "fleet-metrics.sources" . | fromJsonArray) "member-namespace" $members.namespaces
          "member-secret-selector" (compact (list $members.secretSelector))
          "member-selector" (compact (list $members.selector)) "ocm-proxy-url" (compact (list $ocm.proxyUrl))
          "ocm-service-account" (without (compact (list $ocm.serviceAccount)) "fleet-metrics")
          "prometheus-service" (compact (list $prometheus.service))
          "prometheus-namespace-label" (compact (list $prometheus.namespaceLabel))
          "prometheus-trust-exported-namespace" (ternary (list "false") list (eq (toString $prometheus.trustExportedNamespace) "false"))
          "allow-exec-plugin" $members.allowExecPlugins "merge" .Values.merge "on-failure" .Values.onFailure
          "expect" .Values.expect "hold-for" (compact (list .Values.holdFor))
          "expect-for" (compact (list .Values.expectFor)) }}
        {{- range $values }}
        - {{ printf "--%s=%s" $flag . | quote }}
        {{- end }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        {{- with .Values.extraEnv }}
        env: {{ toJson . }}
        {{- end }}
        ports:
        - {name: https, containerPort: 6443}
        - {name: metrics, containerPort: 8080}
        startupProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          periodSeconds: 2
          failureThreshold: 30
        readinessProbe:
          httpGet: {path: /readyz, port: https, scheme: HTTPS}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          timeoutSeconds: 5
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        {{- range $name, $isMounted := dict "tls" true "hub" $isHost "members" $members.secretName "config" $hasConfig }}
        {{- if $isMounted }}
        - {name: {{ $name }}, mountPath: /etc/fleet-metrics/{{ $name }}, readOnly: true}
        {{- end }}
        {{- end }}
        {{- range .Values.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
      volumes:
      - name: tls
        secret: {secretName: {{ quote .Values.tls.secretName }}}
      {{- if $isHost }}
      - name: hub
        secret: {secretName: {{ quote .Values.host.kubeconfigSecretName }}}
      {{- end }}
      {{- with $members.secretName }}
      - name: members
        secret: {secretName: {{ quote . }}, optional: true}
      {{- end }}
      {{- if $hasConfig }}
      - name: config
        configMap: {name: fleet-metrics}
      {{- end }}
      {{- range .Values.extraVolumes }}
      - {{ toJson . }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "fleet-metrics.metadata" (list . "fleet-metrics") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fleet-metrics.label" . | nindent 6 }}
{{- end }}
