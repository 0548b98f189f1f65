#!/usr/bin/env bash
# Usage: link_with.sh LINKER GCCS_LINKER ARG...
#
# For GCC's -wrapper. Debian's MinGW has the path of its linker built in, and ignores -fuse-ld.
exec "$1" "${@:3}"
