#!/bin/sh
# Unpacks Debian packages into a folder, from the system's own sources, and installs nothing.
#
#   fetch.sh FOLDER arm64 PACKAGE...    binary packages of any architecture, as a root file system
#   fetch.sh FOLDER source PACKAGE...   source packages with Debian's patches, as FOLDER/PACKAGE
set -eu

folder=$(realpath -m "$1")
architecture=$2
shift 2
[ "$(cat "$folder/packages" 2>/dev/null)" != "$*" ] || exit 0

echo "Fetching for $architecture: $*" >&2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/cache" "$work/sources" "$work/downloads" "$work/unpacked"
: >"$work/status"
apt="apt-get -qq -o Acquire::Retries=3 -o Acquire::Languages=none -o APT::Sandbox::User=$(id -un)
  -o Dir::State::Lists=$work/lists -o Dir::State::status=$work/status -o Dir::Cache=$work/cache"
if [ "$architecture" = source ]; then
  for list in /etc/apt/sources.list /etc/apt/sources.list.d/*; do
    [ -f "$list" ] || continue
    sed 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$list" >"$work/sources/${list##*/}"
  done
  apt="$apt -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=$work/sources"
else
  apt="$apt -o APT::Architecture=$architecture -o APT::Architectures::=$architecture"
fi

cd "$work/downloads"
# One unreachable source fails the update, though the packages may come from another.
$apt update 2>"$work/log" || true
if [ "$architecture" = source ]; then
  $apt source --download-only "$@" >/dev/null || { cat "$work/log" >&2; exit 1; }
  for package in "$@"; do
    dpkg-source --no-check --no-copy -x "$package"_*.dsc "$work/unpacked/$package" >/dev/null
  done
else
  $apt download "$@" || { cat "$work/log" >&2; exit 1; }
  for file in *.deb; do dpkg-deb -x "$file" "$work/unpacked"; done
fi

rm -rf "$folder"
mkdir -p "$(dirname "$folder")"
mv "$work/unpacked" "$folder"
echo "$*" >"$folder/packages"
