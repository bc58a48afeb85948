#!/bin/sh
# Installs those of the named Debian packages that are missing.
set -eu

if ! command -v apt-get >/dev/null; then
  echo "note: there is no apt-get here; install your system's equivalents of: $*" >&2
  exit 0
fi

missing=
for package in "$@"; do
  dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
if [ "$(id -u)" != 0 ]; then
  if ! command -v sudo >/dev/null; then
    echo "error: packages are missing, and there is no sudo; as root, run:" >&2
    echo "  apt-get update && apt-get install$missing" >&2
    exit 1
  fi
  sudo=sudo
fi

echo "Installing:$missing" >&2
# One unreachable source fails the update, though the packages may come from another.
$sudo apt-get update -qq || true
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
