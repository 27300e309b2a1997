apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- crds.yaml
- manifests/account.yaml
- manifests/rbac.yaml
- manifests/reader-rbac.yaml
- manifests/source-rbac.yaml
- manifests/deployment.yaml
- manifests/service.yaml
- manifests/apiservices.yaml
images:
# No image is published: build the Dockerfile, push it, and name it here.
- name: fleet-metrics
  newName: registry.example.com/fleet-metrics
