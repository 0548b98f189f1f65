#!/usr/bin/env bash
# Usage: fetch_git.sh FOLDER REPOSITORY TAG
#
# Unpacks that tag's tree. FOLDER appears only when it is complete.
set -euo pipefail
mkdir -p "$(dirname "$1")"
work=$(mktemp -d "$1.XXXXXX")
trap 'rm -rf "$work"' EXIT
git -c advice.detachedHead=false clone --quiet --depth 1 --branch "$3" "$2" "$work/tree"
rm -rf "$work/tree/.git"
# Another build may have fetched the same folder meanwhile.
mv -T "$work/tree" "$1" 2>/dev/null || [[ -d $1 ]]
