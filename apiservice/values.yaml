# hub: everything in one cluster. Where the hub runs no pods, as with Karmada, install twice into namespaces of
# one name: `host` runs the server, and `control-plane` registers it and gives it an account.
layout: hub

image:
  # Required. No image is published: build the Dockerfile and push it.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Which APIs are registered with the hub. Its metrics-server or KEDA may have the two that are off.
apiServices:
  custom: true
  external: false
  resource: false
  # kubectl get fleetmembers
  status: true
# Replace another service's APIServices in those groups, in place of refusing to install.
takeOver: false
# The CRDs are upgraded with the release, and outlive it.
crds: true

tls:
  # generated, cert-manager or own: see certs/README.md.
  mode: generated
  secretName: fleet-metrics-tls
  # The CA, in PEM. Required for `own`, and for the control-plane layout.
  caBundle: ""
  # For cert-manager: an issuer of yours that fills in ca.crt. By default the chart makes a CA.
  issuerRef: {}

members:
  # Adds the source `secrets`, for the Secrets that `fleet-metrics join` writes. The server may then read every Secret
  # in the release's namespace. It has no effect with `namespaces`, or in another layout than hub.
  joined: true
  # One Secret of many kubeconfigs, which join writes without that source. It need not exist yet; "" mounts none.
  secretName: fleet-metrics-members
  # Adapters on the hub itself, which are called with the pod's token.
  #   NAME: {server: URL, caBundle: PEM, tlsServerName: NAME, labels: {}, metrics: [PATTERN]}
  adapters: {}
  # --member-source: karmada, cluster-api, argocd, secrets, cluster-profile, ocm.
  sources: []
  # --member-selector: only entries whose labels match are members, such as env=prod.
  selector: ""
  # --member-namespace: where all but karmada and ocm look. By default, the release's namespace.
  namespaces: []
  # The namespaces that the secretRefs of Karmada's Clusters name.
  karmadaSecretNamespaces: [karmada-cluster]
  # --member-secret-selector
  secretSelector: ""
  # --allow-exec-plugin. The image holds no plugins: mount them with extraVolumes.
  allowExecPlugins: []
  # The `providers` of --clusterprofile-provider-file.
  clusterProfileProviders: []
  ocm:
    # --ocm-proxy-url: cluster-proxy's user server. Without it, members are dialled directly.
    proxyUrl: ""
    # That server's CA, in PEM.
    proxyCaBundle: ""
    # --ocm-service-account. The role for ocm reads only Secrets of this name.
    serviceAccount: fleet-metrics

# For FleetMetrics with PromQL. Members need a role for it: fleet-metrics join --prometheus.
prometheus:
  # --prometheus-service: [https:]NAMESPACE/NAME:PORT[/PREFIX], in each member that names none of its own.
  service: ""
  # --prometheus-namespace-label. By default, namespace.
  namespaceLabel: ""
  # --prometheus-trust-exported-namespace.
  trustExportedNamespace: true

# --controllers: also knative-metric and stage-pod-autoscaler, or [none].
controllers: [fleet-metric, fleet-pod-autoscaler, fleet-workload, hpa-events]
# --allow-scale, --allow-scrape and --allow-vpa. Members need roles for them: fleet-metrics join --grant.
allowScale: false
allowScrape: false
allowVpa: false
# --merge, --on-failure and --expect, such as ["*/latency_*=max"].
merge: []
onFailure: []
expect: []
# --hold-for and --expect-for, such as 5m. By default a total is held until its member is back, and expected for 24h.
holdFor: ""
expectFor: ""
# --share-held. Replicas then share held answers through the Secret fleet-metrics-held, which the chart makes.
shareHeld: true
extraArgs: []

host:
  # For the host layout: a Secret whose key `kubeconfig` reaches the control plane.
  kubeconfigSecretName: fleet-metrics-hub
controlPlane:
  # For the control-plane layout: the host's Service. By default, fleet-metrics.NAMESPACE.svc.cluster.local.
  externalName: ""

replicas: 2
service:
  port: 443
resources:
  # For 100 members and 100 HPA metrics. docs/performance.md has the sums, and docs/overload.md those for the limit.
  requests: {cpu: 70m, memory: 96Mi}
  limits: {memory: 2Gi}
# null leaves the user to the platform, as OpenShift requires.
runAsUser: 65532
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
serviceAccountAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap, labelled for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# Limits who may connect. Egress stays open, since members can be anywhere.
networkPolicy:
  enabled: false
  # Peers for the secure port. None means all: an API server's address is not known to the chart.
  apiFrom: []
  # Peers for the Prometheus port, which has no authentication. None closes it.
  metricsFrom:
  - namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: monitoring}
