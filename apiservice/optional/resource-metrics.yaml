# Written by apiservice/render, from templates/apiservices.yaml.
# Takes the API over from any provider on the hub. See docs/apis.md.
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.metrics.k8s.io
  labels:
    app.kubernetes.io/name: fleet-metrics
spec:
  group: metrics.k8s.io
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: "fleet-metrics", name: fleet-metrics, port: 443}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.metrics.k8s.io
  labels:
    app.kubernetes.io/name: fleet-metrics
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 200
  service: {namespace: "fleet-metrics", name: fleet-metrics, port: 443}
