# The hubs. All that lasts is in PostgreSQL, so a pod keeps only a cache.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ferry-hub
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: ferry-hub}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ferry-hub}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # 5 s of preStop, then up to 11 s of draining.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 7070
        runAsGroup: 7070
        fsGroup: 7070
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ferry-hub}
      containers:
        - name: hub
          image: ferry-server
          args:
            - --listen=0.0.0.0:7070
            - --http=0.0.0.0:8080
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --max-disk=8G
          env:
            - name: FERRY_DATABASE
              valueFrom:
                secretKeyRef: {name: ferry-hub, key: database}
            - name: FERRY_TOKEN
              valueFrom:
                secretKeyRef: {name: ferry-hub, key: token}
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: https, containerPort: 8080}
          # Every route needs a token, which httpGet could take only from this file.
          startupProbe:
            exec:
              command: &live [ferry-server, probe, --live, "--http=127.0.0.1:8080", --tls-ca=/tls/ca.crt]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec:
              command: *live
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            exec:
              command: [ferry-server, probe, "--http=127.0.0.1:8080", --tls-ca=/tls/ca.crt]
            # Agents must first find the pod in DNS, whose answers are usually cached for 30 s.
            initialDelaySeconds: 40
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # A draining hub refuses new calls, so the Service must have dropped it by then.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: data
          emptyDir: {sizeLimit: 10Gi}
        - name: tls
          secret: {secretName: ferry-hub-tls, defaultMode: 0440}
---
# For clients: any one hub that is ready.
apiVersion: v1
kind: Service
metadata:
  name: ferry-hub
spec:
  selector: {app.kubernetes.io/name: ferry-hub}
  ports:
    - {name: grpc, port: 7070, targetPort: grpc}
    - {name: https, port: 8080, targetPort: https}
---
# For agents: every hub, from before it takes clients until it has drained.
apiVersion: v1
kind: Service
metadata:
  name: ferry-hubs
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: ferry-hub}
  ports:
    - {name: grpc, port: 7070, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ferry-hub
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: ferry-hub}
