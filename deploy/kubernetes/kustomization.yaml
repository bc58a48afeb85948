apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - hub.yaml
  - agent.yaml
  - agent-nvidia.yaml
  - network-policy.yaml
# Point these at wherever you pushed the images of deploy/docker.
images:
  - {name: ferry-server, newName: registry.example/ferry-server, newTag: 0.1.0}
  - {name: ferry-agent, newName: registry.example/ferry-agent, newTag: 0.1.0}
