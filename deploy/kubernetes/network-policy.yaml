# Agents run code that users send. Nothing may call them, and they may call only the hubs and DNS.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ferry-agent
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: ferry-agent}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: ferry-hub}
      ports:
        - {protocol: TCP, port: 7070}
    # To any address, as some clusters answer from the node itself.
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
