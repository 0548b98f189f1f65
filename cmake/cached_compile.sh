#!/usr/bin/env bash
# Usage: cached_compile.sh CHECKOUT CCACHE COMPILER ARG...
#
# Spells the checkout as "source", a link in the build folder, and the build folder as ".".
# ccache's own base_dir makes paths relative, which still differ between checkouts when the build
# folder lies outside them.
checkout=$1
shift
arguments=()
for argument; do
  case $argument in
    "$PWD"/*) argument=.${argument#"$PWD"} ;;
    -I"$PWD" | -I"$PWD"/*) argument=-I.${argument#-I"$PWD"} ;;
    "$checkout"/*) argument=source${argument#"$checkout"} ;;
    -I"$checkout" | -I"$checkout"/*) argument=-Isource${argument#-I"$checkout"} ;;
  esac
  # ccache would take an old precompiled header for an input of the new one, which a fresh build
  # could then not find. No two compilations of one are alike, so all that use it would miss too.
  if [[ $argument == *.gch && ${arguments[-1]} == -o ]]; then rm -f "$argument"; fi
  arguments+=("$argument")
done
# ccache asks for this sloppiness before it caches with precompiled headers. Depend mode saves it a
# run of the preprocessor.
CCACHE_DEPEND=1 CCACHE_NOHASHDIR=1 CCACHE_SLOPPINESS=pch_defines,time_macros exec "${arguments[@]}"
