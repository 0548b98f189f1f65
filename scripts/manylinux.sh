# Installs the tools of cmake/manylinux.cmake. Source it after common.sh.
# shellcheck shell=bash

export WHOHOLDS_MANYLINUX_DIR=$cache/manylinux
libraries=$WHOHOLDS_MANYLINUX_DIR/libraries
# What the command is compiled with, by the names of conda-forge's packages.
linked_packages=(cli11=2.3 nlohmann_json=3.11 spdlog=1.11 fmt=9.1 xxhash=0.8 elfutils=0.188 zlib bzip2
  liblzma-static zstd-static)

# install_manylinux PROCESSOR
install_manylinux() {
  local platform debian tools=$WHOHOLDS_MANYLINUX_DIR/$1
  case $1 in
    x86_64) platform=linux-64 debian=amd64 ;;
    aarch64) platform=linux-aarch64 debian=arm64 ;;
    *) die "the processor must be x86_64 or aarch64, and not $1" ;;
  esac
  export WHOHOLDS_PROCESSOR=$1
  install_conda_packages "$libraries" "${linked_packages[@]}" ncurses # Only its header.
  install_conda_packages "$tools" "gxx_impl_$platform=14.3" "sysroot_$platform=2.28"
  # With this file, every binary would look for its libraries in the compiler's folder.
  rm -f "$tools"/lib/gcc/*/*/specs
  if [[ $1 == "$(uname -m)" ]]; then
    ln -sfn "$libraries/lib" "$tools/archives"
  elif [[ ! -e $tools/archives ]]; then
    # Debian's archives call nothing that glibc 2.28 lacks, and the linker would say so.
    command -v apt-get >/dev/null || die "building for $1 on $(uname -m) needs apt-get, though not root"
    DEBIAN_ARCHITECTURE=$debian bash "$checkout/cmake/fetch_debian.sh" binary "$tools/debian" \
      libdw-dev libelf-dev zlib1g-dev liblzma-dev libbz2-dev libzstd-dev
    ln -s "$tools/debian/usr/lib/$1-linux-gnu" "$tools/archives"
  fi
}
