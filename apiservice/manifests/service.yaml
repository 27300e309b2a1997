# Written by apiservice/render, from templates/service.yaml.
---
apiVersion: v1
kind: Service
metadata:
  name: fleet-metrics
  namespace: "fleet-metrics"
  labels:
    app.kubernetes.io/name: fleet-metrics
spec:
  selector:
    app.kubernetes.io/name: fleet-metrics
  ports:
  - {name: https, port: 443, targetPort: https}
  - {name: metrics, port: 8080, targetPort: metrics}
