# A hub, and an agent for this machine. docs/deploying.md has the steps, which make .env and ca.pem.

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  # Both drain for up to 11 s, and Docker's default is 10.
  stop_grace_period: 30s

services:
  hub:
    <<: *confined
    image: ferry-server
    build:
      context: ../../dist/packages
      dockerfile: ../../deploy/docker/hub.Dockerfile
    environment:
      FERRY_TOKEN: ${FERRY_HUB_TOKEN:?set it in .env to a random word}
    ports: ["7070:7070", "8080:8080"]
    volumes: ["hub-data:/data"]

  # It runs code that users send, so it shares no volume with the hub.
  agent:
    <<: *confined
    image: ferry-agent
    build:
      context: ../../dist/packages
      dockerfile: ../../deploy/docker/agent.Dockerfile
    command: [--join, "hub:7070", --tls-ca, /run/secrets/ca, --name, "${FERRY_AGENT_NAME:-docker}"]
    environment:
      FERRY_TOKEN: ${FERRY_AGENT_TOKEN:-}
    secrets: [ca]
    volumes: ["agent-data:/data", "agent-cache:/cache"]
    depends_on:
      hub:
        condition: service_healthy

secrets:
  ca:
    file: ca.pem

volumes:
  hub-data:
  agent-data:
  agent-cache:
