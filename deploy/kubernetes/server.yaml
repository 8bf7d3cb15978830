# Two servers behind one address. See docs/deploy.md.
# The pods meet the "restricted" Pod Security Standard.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: leasesvc
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: leasesvc}
  template:
    metadata:
      labels: {app.kubernetes.io/name: leasesvc}
    spec:
      # --shutdown-delay, and then up to 27 s on a slow database.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: leasesvc}
      containers:
        - name: leasesvc
          # Built from deploy/Dockerfile.
          image: registry.example.com/leasesvc:v1.2.3
          # The delay lets every node stop sending requests to a pod that is going.
          args: [serve, "--listen=:8080", --shutdown-delay=10s, --log-format=json]
          env:
            - name: LEASESVC_DATABASE
              valueFrom:
                secretKeyRef: {name: leasesvc, key: database}
          ports:
            - {name: http, containerPort: 8080}
          # The server listens once it has migrated the database.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          # This one does not ask the database, whose outage no restart would mend.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: leasesvc
spec:
  selector: {app.kubernetes.io/name: leasesvc}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: leasesvc
spec:
  maxUnavailable: 1
  # While the database is away no pod is ready, and that must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: leasesvc}
