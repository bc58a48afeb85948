# The agent, for amd64, arm64 or arm/v7. The context is the folder that `make packages` fills:
#   docker build -f deploy/docker/agent.Dockerfile -t ferry-agent dist/packages
ARG BASE=debian:12-slim
FROM ${BASE}

# Debian's packages of GPU drivers, such as mesa-vulkan-drivers. CUDA needs none, as NVIDIA's
# container toolkit mounts the host's driver.
ARG DRIVERS=""

# The user is made first, so that its number is one that manifests can name.
RUN --mount=type=bind,target=/packages \
    groupadd --gid 7070 ferry-agent \
 && useradd --uid 7070 --gid 7070 --home-dir /cache --shell /usr/sbin/nologin ferry-agent \
 && install -d -m 700 -o 7070 -g 7070 /data /cache \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ${DRIVERS} \
      /packages/ferry-agent_*_"$(dpkg --print-architecture)".deb \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb

# /data holds the key that owns the agent's name, and must outlive the container. Drivers keep
# their own caches under HOME.
ENV FERRY_DATA_DIR=/data FERRY_CACHE_DIR=/cache HOME=/cache \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
VOLUME /data /cache
USER 7070:7070
ENTRYPOINT ["ferry-agent"]
CMD ["--help"]
