# Written by apiservice/render, from templates/apiservices.yaml.
# Each needs the serving certificate's CA in spec.caBundle: see certs/README.md.
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.status.fleetmetrics.dev
  labels:
    app.kubernetes.io/name: fleet-metrics
spec:
  group: status.fleetmetrics.dev
  version: v1alpha1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: "fleet-metrics", name: fleet-metrics, port: 443}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.custom.metrics.k8s.io
  labels:
    app.kubernetes.io/name: fleet-metrics
spec:
  group: custom.metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: "fleet-metrics", name: fleet-metrics, port: 443}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta2.custom.metrics.k8s.io
  labels:
    app.kubernetes.io/name: fleet-metrics
spec:
  group: custom.metrics.k8s.io
  version: v1beta2
  groupPriorityMinimum: 100
  versionPriority: 200
  service: {namespace: "fleet-metrics", name: fleet-metrics, port: 443}
