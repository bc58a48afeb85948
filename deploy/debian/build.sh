#!/bin/sh
# Packs a built program, and its service if it has one, as FOLDER/NAME_VERSION_ARCHITECTURE.deb.
#
#   build.sh FOLDER ARCHITECTURE PROGRAM [LIBRARY]...
#
# A LIBRARY is an installed Debian package that PROGRAM links statically, whose licence goes along.
# PACKAGE_VERSION and PACKAGE_MAINTAINER default to the project's version and the last committer.
set -eu
umask 022

folder=$1
architecture=$2
program=$3
shift 3
package=${program##*/}
project=$(realpath "$(dirname "$0")/../..")
version=${PACKAGE_VERSION:-$(sed -n 's/^project(TensorFerry VERSION \([0-9.]*\).*/\1/p' \
  "$project/CMakeLists.txt")}
maintainer=${PACKAGE_MAINTAINER:-$(git -C "$project" log -1 --format='%cn <%ce>')}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/tree
install -D "$program" "$tree/root/usr/bin/$package"
# The build tree's search path for libraries has an empty entry, which means the current folder.
if readelf --dynamic "$program" | grep -q RUNPATH; then
  patchelf --remove-rpath "$tree/root/usr/bin/$package"
fi
cp -R "$project/deploy/debian" "$tree"
if [ "$package" != ferry ]; then
  settings=${package#ferry-}.conf
  install -D -m 600 "$project/deploy/systemd/$settings" "$tree/root/etc/ferry/$settings"
  cp "$project/deploy/systemd/$package.service" "$tree/debian"
fi
for library in "$@"; do
  install -D -m 644 "/usr/share/doc/$library/copyright" \
    "$tree/root/usr/share/doc/$package/licenses/${library%-dev}"
done

{
  echo "Maintainer: $maintainer"
  awk -v RS= -v ORS='\n\n' "NR == 1 || /Package: $package\\n/" "$project/deploy/debian/control"
} >"$tree/debian/control"
cat >"$tree/debian/changelog" <<END
tensorferry ($version) stable; urgency=medium

  * TensorFerry $version.

 -- $maintainer  $(date -R ${SOURCE_DATE_EPOCH:+"--date=@$SOURCE_DATE_EPOCH"})
END

# Another make's variables, such as ARCH, must not reach these rules.
unset MAKEFLAGS
(cd "$tree" && PACKAGE=$package dpkg-architecture -a "$architecture" -c debian/rules binary) \
  >"$work/log" 2>&1 || { cat "$work/log" >&2; exit 1; }
mkdir -p "$folder"
rm -f "$folder/$package"_*_"$architecture.deb"
mv "$work"/*.deb "$folder"
ls "$folder/$package"_*_"$architecture.deb"
