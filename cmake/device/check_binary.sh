#!/bin/sh
# check_binary.sh FILE MOST_BYTES: fails unless the file is that small, and needs no library but
# glibc 2.34 (and, for a shared library, the unwinder that comes with it).
set -eu
export LC_ALL=C

file=$1
bytes=$(wc -c <"$file")
needed=$(readelf --dynamic "$file" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' | xargs)
glibc=$(readelf --version-info "$file" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
echo "${file##*/}: $bytes bytes; needs $needed, at $glibc"

refuse() {
  echo "error: $file $1" >&2
  exit 1
}
[ "$bytes" -lt "$2" ] || refuse "is not under $2 bytes"
printf '%s\n' "$glibc" GLIBC_2.34 | sort -V -C || refuse "needs a glibc newer than 2.34"
for library in $needed; do
  case $file:$library in
    *:libc.so.6 | *:libm.so.6 | *:ld-linux* | *.so*:libgcc_s.so.1) ;;
    *) refuse "needs $library" ;;
  esac
done
