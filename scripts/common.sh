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
  zlib1g-dev liblzma-dev libbz2-dev libncurses-dev libgtest-dev libgmock-dev)
# Node from another source conflicts with Debian's npm.
command -v npm >/dev/null || build_packages+=(npm)
windows_packages=(g++-mingw-w64-x86-64-posix lld-19 llvm-19)
lint_packages=(git clang-format-19 clang-tidy-22 "${windows_packages[@]}")
wine_packages=(wine wine64)
# llvm-19 has the symbolizer.
sanitizer_packages=(clang-19 libclang-rt-19-dev llvm-19)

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

install_uv() {
  [[ -x $uv ]] && return
  step "Installing uv into $cache/tools"
  python3 -m venv "$cache/tools"
  "$cache/tools/bin/pip" install --quiet uv
}

# install_python_packages ENVIRONMENT ARG...: creates the environment if need be, and adds to it
# what `pip install ARG...` would. With everything in place this takes no network.
# A new environment is based on $base_python, if that is set.
install_python_packages() {
  local environment=$1
  shift
  install_uv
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

# install_conda_packages FOLDER SPEC...: from conda-forge, without root. A folder that was made from
# the same specs is left as it is.
install_conda_packages() {
  [[ $(cat "$1/specs" 2>/dev/null) == "${*:2}" ]] && return
  command -v micromamba >/dev/null || die "put micromamba on PATH, to install: ${*:2}"
  step "Installing ${*:2} into $1"
  rm -rf "$1"
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@" >&2 ||
    die "micromamba cannot install: ${*:2}"
  echo "${*:2}" >"$1/specs"
}

install_test_environment() {
  install_python_packages "$venv" -r "$checkout/tests/requirements.txt" &&
    install_python_packages "$cache/cuda-toolkit" -r "$checkout/tests/cuda/requirements.txt"
}

# configure PRESET FOLDER [CMAKE_ARG...]: a folder that has been configured is only brought up to date.
configure() {
  if [[ -f $2/build.ninja ]]; then
    cmake --build "$2" --target build.ninja >/dev/null
  else
    cmake -S "$checkout" --preset "$1" -B "$2" --log-level=WARNING "${@:3}" >/dev/null
  fi
}

# build_in FOLDER [TARGET...]
build_in() {
  local targets=("${@:2}")
  cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${targets[@]:-all}"
}

# build_targets [TARGET...]
build_targets() {
  step "Building in $build"
  configure default "$build"
  build_in "$build" "$@"
}

# check_sources CHECK [CMAKE_ARG...]: scripts/check_sources.py, for Linux, Windows and aarch64. It
# configures folders of its own, so that it can run beside a build.
check_sources() {
  local preset builds=() presets=(default mingw)
  if command -v micromamba >/dev/null; then
    source "$checkout/scripts/manylinux.sh"
    install_manylinux aarch64
    presets+=(aarch64)
  fi
  for preset in "${presets[@]}"; do
    configure $preset "$cache/build$checkout/$1-$preset" "${@:2}" || return
    builds+=(--build "$cache/build$checkout/$1-$preset")
  done
  "$venv/bin/python" "$checkout/scripts/check_sources.py" "$1" "${builds[@]}" --cache "$cache/checked"
}
