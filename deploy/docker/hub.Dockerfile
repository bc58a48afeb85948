# The hub. The context is the folder that `make packages` fills:
#   docker build -f deploy/docker/hub.Dockerfile -t ferry-server dist/packages
ARG BASE=debian:12-slim
FROM ${BASE}

# The user is made first, so that its number is one that manifests can name.
RUN --mount=type=bind,target=/packages \
    groupadd --gid 7070 ferry-server \
 && useradd --uid 7070 --gid 7070 --home-dir /data --shell /usr/sbin/nologin ferry-server \
 && install -d -m 700 -o 7070 -g 7070 /data \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      /packages/ferry-server_*_"$(dpkg --print-architecture)".deb \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb

# So every command, `init` and `probe` too, finds the hub's files in /data/hub.
ENV FERRY_DATA_DIR=/data
VOLUME /data
USER 7070:7070
EXPOSE 7070 8080
# Every route needs a token, so the container must be given FERRY_TOKEN.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["ferry-server", "probe", "--http", "127.0.0.1:8080"]
ENTRYPOINT ["ferry-server"]
CMD ["--listen", "0.0.0.0:7070", "--http", "0.0.0.0:8080"]
