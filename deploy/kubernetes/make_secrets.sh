#!/bin/sh
# Sets up a cluster's hubs with `ferry-server init`, and writes FOLDER/secrets.yaml for kubectl and
# FOLDER/admin.token. The authority's key stays in FOLDER/tls, and never enters the cluster.
#
# A HOST is a name by which clients call, beside ferry-hub. Where pods reach the database at another
# URL than this machine does, give theirs as FERRY_CLUSTER_DATABASE.
set -eu
umask 077

if [ $# -lt 1 ] || [ -z "${FERRY_DATABASE:-}" ]; then
  echo "usage: FERRY_DATABASE=postgresql://... $0 FOLDER [HOST]..." >&2
  exit 2
fi
folder=$1
shift
set -- "$@" ferry-hub ferry-hubs
for host in "$@"; do
  shift
  set -- "$@" "--host=$host"
done

printed=$(ferry-server init --data-dir "$folder" "$@")
agent_token=$(printf %s "$printed" | sed -n 's/.*echo \(ferry_[0-9a-f]*\) .*/\1/p')
admin_token=$(printf %s "$printed" | sed -n 's/.*FERRY_TOKEN=\(ferry_[0-9a-f]*\).*/\1/p')
echo "${admin_token:?}" >"$folder/admin.token"

encode() { printf %s "$1" | base64 -w 0; }
# The script comes on standard input, as other users can read a command's arguments.
sed -f - "$(dirname "$0")/secrets.yaml.in" >"$folder/secrets.yaml" <<END
s|@DATABASE@|$(encode "${FERRY_CLUSTER_DATABASE:-$FERRY_DATABASE}")|
s|@HUB_TOKEN@|$(encode "$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')")|
s|@AGENT_TOKEN@|$(encode "${agent_token:?}")|
s|@CERT@|$(base64 -w 0 "$folder/tls/hub.pem")|
s|@KEY@|$(base64 -w 0 "$folder/tls/hub.key")|
s|@CA@|$(base64 -w 0 "$folder/tls/ca.pem")|
END
echo "wrote $folder/secrets.yaml, and for clients $folder/admin.token and $folder/tls/ca.pem"
