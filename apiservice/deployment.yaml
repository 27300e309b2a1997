apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleet-metrics
  namespace: fleet-metrics
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: fleet-metrics
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fleet-metrics
    spec:
      serviceAccountName: fleet-metrics
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: fleet-metrics
        image: fleet-metrics
        args:
        - serve
        - --secure-port=6443
        - --metrics-bind-address=:8080
        - --tls-cert-file=/etc/fleet-metrics/tls/tls.crt
        - --tls-private-key-file=/etc/fleet-metrics/tls/tls.key
        - --member-kubeconfig=/etc/fleet-metrics/members
        - --shutdown-delay-duration=5s
        ports:
        - name: https
          containerPort: 6443
        - name: metrics
          containerPort: 8080
        readinessProbe:
          httpGet: {path: /readyz, port: https, scheme: HTTPS}
          periodSeconds: 2
        livenessProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          timeoutSeconds: 5
        resources:
          requests: {cpu: 50m, memory: 64Mi}
          # Above the default bounds on buffered replies and held answers together.
          limits: {memory: 768Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - {name: tls, mountPath: /etc/fleet-metrics/tls, readOnly: true}
        - {name: members, mountPath: /etc/fleet-metrics/members, readOnly: true}
      volumes:
      - name: tls
        secret:
          secretName: fleet-metrics-tls
      - name: members
        secret:
          secretName: fleet-metrics-members
