apiVersion: v2
name: fleet-metrics
description: An aggregated Kubernetes API server that merges metrics from many clusters
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
