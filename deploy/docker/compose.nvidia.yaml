# Gives the agent every NVIDIA GPU: docker compose -f compose.yaml -f compose.nvidia.yaml up -d

services:
  agent:
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
