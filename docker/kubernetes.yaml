# Before `kubectl apply -f`, name your own image and pipelines below, and make the secret:
#
#   kubectl create secret generic logwake --from-literal=token="$(openssl rand -hex 16)" \
#     --from-file=source-password=FILE --from-file=target-password=FILE
apiVersion: v1
kind: ConfigMap
metadata:
  name: logwake
data:
  # A change reaches the pods in a minute or two, and restarts only the pipelines that it alters.
  logwake.toml: |
    [serve]
    token = "${file:/secrets/token}"
    folder = "/data/logwake.state"

    [pipelines.shop]
    source = { url = "postgres://logwake:${file:/secrets/source-password}@postgres/shop" }
    target = { url = "postgres://logwake:${file:/secrets/target-password}@warehouse/shop" }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: logwake
spec:
  # A standby on another node needs ReadWriteMany, on a file system whose locks hold between nodes.
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 1Gi }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: logwake
spec:
  # With 2, one pod holds each pipeline and the other stands by. Both are ready.
  replicas: 1
  # A new pod on another node can't have the volume until the old one is gone. With ReadWriteMany, use RollingUpdate.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: logwake }
  template:
    metadata:
      labels: { app.kubernetes.io/name: logwake }
    spec:
      # logwake takes up to 20 seconds to end.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: logwake
          # No image is published. This name can't be pulled, so that nobody else's runs with your passwords.
          image: registry.invalid/logwake:0.1.0
          args: [serve, --config, /etc/logwake/logwake.toml, --log-format, json]
          ports:
            - { name: http, containerPort: 8470 }
          # /healthz answers while a pipeline fails or stands by, neither of which a restart would mend.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 30
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: configuration, mountPath: /etc/logwake, readOnly: true }
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: data, mountPath: /data }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: configuration
          configMap: { name: logwake }
        - name: secrets
          secret: { secretName: logwake }
        - name: data
          persistentVolumeClaim: { claimName: logwake }
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: logwake
spec:
  selector: { app.kubernetes.io/name: logwake }
  ports:
    - { name: http, port: 8470, targetPort: http }
