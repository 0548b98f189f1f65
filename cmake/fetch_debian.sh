#!/usr/bin/env bash
# Unpacks Debian packages into a folder, without root and without touching the system's apt state.
#
#   fetch_debian.sh source FOLDER PACKAGE       the source tree, with Debian's patches
#   fetch_debian.sh binary FOLDER PACKAGE...    the packages' files, as under /
#   fetch_debian.sh system FOLDER PACKAGE...    the same, with all that they depend on
#
# DEBIAN_ARCHITECTURE names another than this machine's. FOLDER appears only when it is complete.
set -euo pipefail
kind=$1 folder=$2
shift 2

mkdir -p "$(dirname "$folder")"
work=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{parts,lists/partial,cache/archives/partial,download/partial}

# Only the distribution's own entries: a third party's repository may be unreachable or lack sources.
type=deb
[[ $kind == source ]] && type=deb-src
codename=$(. /etc/os-release && echo "${VERSION_CODENAME:-stable}")
shopt -s nullglob
for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.list; do
  [[ -f $file ]] || continue
  sed -nE "s/^deb(\s+(\[[^]]*\]\s+)?\S+\s+$codename(-updates|-security)?\s)/$type\1/p" "$file"
done >"$work/sources.list"
for file in /etc/apt/sources.list.d/{debian,ubuntu}.sources; do
  [[ -f $file ]] || continue
  sed -E "s/^Types:.*/Types: $type/" "$file" >"$work/parts/${file##*/}"
done

apt=(apt-get -qq
  -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts"
  -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache"
  -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none -o Acquire::Retries=3)
if [[ -n ${DEBIAN_ARCHITECTURE:-} ]]; then
  touch "$work/status"
  apt+=(-o "APT::Architecture=$DEBIAN_ARCHITECTURE" -o "APT::Architectures=$DEBIAN_ARCHITECTURE"
    -o "Dir::State::Status=$work/status")
fi
"${apt[@]}" update

cd "$work/download"
if [[ $kind == source ]]; then
  "${apt[@]}" source --download-only --only-source "$1"
  if command -v dpkg-source >/dev/null; then
    dpkg-source --no-check -x ./*.dsc "$work/tree" >/dev/null
  else
    # Without dpkg-dev, upstream's tree as it was released. A minimal system also lacks xz.
    archives=(./*.orig.tar.{gz,xz,bz2})
    python3 -m tarfile --extract "${archives[0]}" "$work/unpacked"
    mv "$work"/unpacked/* "$work/tree"
  fi
else
  if [[ $kind == system ]]; then
    "${apt[@]}" -o Dir::Cache::Archives="$PWD" -o Debug::NoLocking=1 install --download-only \
      --no-install-recommends "$@"
  else
    "${apt[@]}" download "$@"
  fi
  for package in ./*.deb; do dpkg -x "$package" "$work/tree"; done
fi
# Another build may have fetched the same folder meanwhile.
mv -T "$work/tree" "$folder" 2>/dev/null || [[ -d $folder ]]
