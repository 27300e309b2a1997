# Written by apiservice/render, from templates/deployment.yaml.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fleet-metrics
  namespace: "fleet-metrics"
  labels:
    app.kubernetes.io/name: fleet-metrics
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: fleet-metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleet-metrics
  namespace: "fleet-metrics"
  labels:
    app.kubernetes.io/name: fleet-metrics
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: fleet-metrics
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fleet-metrics
    spec:
      serviceAccountName: fleet-metrics
      automountServiceAccountToken: true
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: fleet-metrics
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: fleet-metrics
      containers:
      - name: fleet-metrics
        image: "fleet-metrics:0.1.0"
        imagePullPolicy: IfNotPresent
        args:
        - serve
        - --secure-port=6443
        - --metrics-bind-address=:8080
        - --tls-cert-file=/etc/fleet-metrics/tls/tls.crt
        - --tls-private-key-file=/etc/fleet-metrics/tls/tls.key
        - --shutdown-delay-duration=5s
        - --member-kubeconfig=/etc/fleet-metrics/members
        - "--member-source=secrets"
        ports:
        - {name: https, containerPort: 6443}
        - {name: metrics, containerPort: 8080}
        startupProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          periodSeconds: 2
          failureThreshold: 30
        readinessProbe:
          httpGet: {path: /readyz, port: https, scheme: HTTPS}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          timeoutSeconds: 5
        resources:
          limits:
            memory: 2Gi
          requests:
            cpu: 70m
            memory: 96Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - {name: members, mountPath: /etc/fleet-metrics/members, readOnly: true}
        - {name: tls, mountPath: /etc/fleet-metrics/tls, readOnly: true}
      volumes:
      - name: tls
        secret: {secretName: "fleet-metrics-tls"}
      - name: members
        secret: {secretName: "fleet-metrics-members", optional: true}
