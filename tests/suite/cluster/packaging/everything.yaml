# The chart's values with every feature on.
apiServices: {external: true, resource: true}
image: {pullSecrets: [registry]}
members:
  sources: [karmada, cluster-api, argocd, secrets, cluster-profile, ocm]
  selector: env in (prod, edge)
  namespaces: [default, kube-public]
  karmadaSecretNamespaces: [kube-node-lease]
  secretSelector: fleet=true
  allowExecPlugins: [aws]
  clusterProfileProviders:
  - name: demo
    execConfig: {apiVersion: client.authentication.k8s.io/v1, command: /plugins/demo}
  ocm: {proxyUrl: "https://localhost:9092", serviceAccount: reader}
prometheus: {service: "https:monitoring/thanos:web/prefix", namespaceLabel: k8s_namespace_name}
controllers: [fleet-metric, fleet-pod-autoscaler, fleet-workload, knative-metric, stage-pod-autoscaler]
allowScrape: true
allowVpa: true
merge: ["*/latency_*=max"]
onFailure: [fail]
holdFor: 1m
expectFor: 1h30m
extraArgs: [--max-age=10m]
extraEnv: [{name: NO_PROXY, value: localhost}]
extraVolumes: [{name: plugins, secret: {secretName: plugins, optional: true}}]
extraVolumeMounts: [{name: plugins, mountPath: /plugins}]
runAsUser: null
priorityClassName: system-cluster-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
podLabels: {team: platform}
podAnnotations: {team: platform}
serviceAccountAnnotations: {team: platform}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true}
dashboard: {enabled: true}
networkPolicy:
  enabled: true
  apiFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]
allowScale: true
expect: ["external/*=none"]
