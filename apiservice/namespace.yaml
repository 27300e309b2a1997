apiVersion: v1
kind: Namespace
metadata:
  name: fleet-metrics
  labels:
    pod-security.kubernetes.io/enforce: restricted
