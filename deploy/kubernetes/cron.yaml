# A crontab, and two pods that run each of its jobs once a tick. See docs/deploy.md.
# The pods meet the "restricted" Pod Security Standard. A node's drain waits for their running jobs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-cron
data:
  crontab: |
    CRON_TZ=UTC
    # lease: hello
    */5 * * * * echo "hello from $(hostname)"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-cron
spec:
  replicas: 2
  # A new pod starts before an old one is told to drain. One whose crontab
  # will not load exits within minReadySeconds, and so replaces none.
  minReadySeconds: 30
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: shop-cron}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shop-cron}
    spec:
      # --drain, and then time for the jobs' grace and for recording how they ended.
      terminationGracePeriodSeconds: 3720
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: shop-cron}
      containers:
        # It has no probes: it serves nothing, and rides out an outage by itself.
        - name: cron
          # Your own image, with the jobs' programs, a shell and leasesvc.
          image: registry.example.com/shop:v1
          # No shell stands before it, so TERM reaches the daemon.
          command: [leasesvc]
          args: [cron, run, shop, /etc/leasesvc/jobs/crontab, --drain=1h]
          env:
            - {name: LEASESVC_URL, value: "http://leasesvc:8080"}
            - {name: LEASESVC_API_KEY_FILE, value: /etc/leasesvc/secret/key}
          # Whole folders, since a mount with subPath never sees an edit.
          volumeMounts:
            - {name: jobs, mountPath: /etc/leasesvc/jobs, readOnly: true}
            - {name: secret, mountPath: /etc/leasesvc/secret, readOnly: true}
          # Add what the jobs need.
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: jobs
          configMap: {name: shop-cron}
        - name: secret
          secret: {secretName: shop-cron, defaultMode: 0440}
