# An agent on each node that has no NVIDIA GPU, named after the node.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ferry-agent
spec:
  selector:
    matchLabels: &labels {app.kubernetes.io/name: ferry-agent, app.kubernetes.io/component: cpu}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: nvidia.com/gpu.present, operator: NotIn, values: ["true"]}
      securityContext:
        runAsNonRoot: true
        runAsUser: 7070
        runAsGroup: 7070
        fsGroup: 7070
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes a hostPath as root, and does not apply fsGroup to it.
        - name: own-data
          image: ferry-agent
          command: [chown, "7070:7070", /data]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: data, mountPath: /data}
      containers:
        - name: agent
          image: ferry-agent
          args:
            - --join-all=ferry-hubs:7070
            - --tls-ca=/secrets/ca.crt
            - --token-file=/secrets/token
            - --name=$(NODE_NAME)
            - --cache-size=4G
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        # The key that owns the node's name, which the next pod there must show.
        - name: data
          hostPath: {path: /var/lib/ferry-agent-pod, type: DirectoryOrCreate}
        - name: cache
          emptyDir: {sizeLimit: 6Gi}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
        - name: secrets
          secret: {secretName: ferry-agent, defaultMode: 0440}
