apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- crds.yaml
- rbac.yaml
- hpa-rbac.yaml
- viewer-rbac.yaml
- deployment.yaml
- service.yaml
- apiservices.yaml
images:
# No image is published: build the Dockerfile, push it, and name it here.
- name: fleet-metrics
  newName: registry.example.com/fleet-metrics
  newTag: 0.1.0
