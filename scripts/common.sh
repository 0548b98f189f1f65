# Shared by the scripts here: installs what is missing and builds, all outside the checkout.
# shellcheck shell=bash
set -euo pipefail

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/whoholds
# The folder of the "default" preset, so that the scripts and a build by hand share their work.
build=${WHOHOLDS_BUILD_DIR:-$cache/build$checkout/default}
venv=$cache/venv
uv=$cache/tools/bin/uv

export RUFF_CACHE_DIR=$cache/ruff MYPY_CACHE_DIR=$cache/mypy
# uv ignores the system's certificates unless told, which fails behind a company's proxy.
export UV_SYSTEM_CERTS=${UV_SYSTEM_CERTS:-1}

build_packages=(g++ cmake ninja-build ccache dpkg-dev python3 python3-venv ca-certificates
  libcli11-dev nlohmann-json3-dev libspdlog-dev libfmt-dev libxxhash-dev libdw-dev libelf-dev
  zlib1g-dev liblzma-dev libbz2-dev libgtest-dev libgmock-dev)
# Node from another source conflicts with Debian's npm.
command -v npm >/dev/null || build_packages+=(npm)

step() { printf '\n== %s\n' "$*" >&2; }

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This system has no apt. It needs its own equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  step "Installing ${missing[*]}"
  # One unreachable third-party repository fails the update, yet the rest may be enough.
  "${as_root[@]}" apt-get -qq update || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

# install_python_packages ENVIRONMENT ARG...: creates the environment if need be, and adds to it
# what `pip install ARG...` would. With everything in place this takes no network.
# A new environment is based on $base_python, if that is set.
install_python_packages() {
  local environment=$1
  shift
  if [[ ! -x $uv ]]; then
    step "Installing uv into $cache/tools"
    python3 -m venv "$cache/tools"
    "$cache/tools/bin/pip" install --quiet uv
  fi
  if [[ ! -x $environment/bin/python ]]; then
    step "Creating $environment"
    "$uv" venv --quiet --allow-existing --python "${base_python:-$cache/tools/bin/python}" \
      "$environment"
  fi
  local install=("$uv" pip install --python "$environment/bin/python")
  "${install[@]}" --quiet --check --offline "$@" 2>/dev/null && return
  step "Installing Python packages into $environment"
  "${install[@]}" --compile-bytecode "$@"
}

configure() {
  cmake -S "$checkout" --preset default -B "$build" --log-level=WARNING
}

# build_targets [TARGET...]
build_targets() {
  step "Building in $build"
  [[ -f $build/build.ninja ]] || configure
  cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:-all}"
}
