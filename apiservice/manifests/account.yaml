# Written by apiservice/render, from templates/account.yaml.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleet-metrics
  namespace: "fleet-metrics"
  labels:
    app.kubernetes.io/name: fleet-metrics
