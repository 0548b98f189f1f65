#!/usr/bin/env bash
# Runs prettier, tsc and eslint on a copy of the page's source, beside the packages that it imports.
#
#   lint.sh DEPS_DIR [--fix]
set -euo pipefail
web=$(cd "$(dirname "$0")" && pwd)
packages=$(bash "$web/install.sh" "$1" lint)
PATH=$packages/node_modules/.bin:$PATH
prettier=(prettier --print-width 120 --log-level warn)
if [[ ${2:-} == --fix ]]; then (cd "$web" && "${prettier[@]}" --write src); fi

work=$(mktemp -d "$packages/copy.XXXXXX")
trap 'rm -rf "$work"' EXIT
cp -r "$web"/{src,package.json,tsconfig.json,eslint.config.js} "$work"
cd "$work"
status=0
"${prettier[@]}" --check src || status=1
tsc || status=1
eslint --max-warnings 0 src || status=1
exit $status
