# Builds Abseil from WHOHOLDS_ABSEIL_SOURCE_DIR, as the target whoholds::abseil.

set(abseil "${WHOHOLDS_ABSEIL_SOURCE_DIR}")
file(STRINGS "${abseil}/absl/base/config.h" is_tested_release
     REGEX "^#define ABSL_LTS_RELEASE_VERSION 20220623")

if(NOT is_tested_release)
  # Another release has other files, so it gets Abseil's own build, which takes minutes longer.
  block()
    set(ABSL_PROPAGATE_CXX_STD ON)
    set(BUILD_SHARED_LIBS OFF)
    set(BUILD_TESTING OFF)
    set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
    set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
    set(CMAKE_POLICY_VERSION_MINIMUM 3.10)
    string(APPEND CMAKE_CXX_FLAGS " -w")
    add_subdirectory("${abseil}" abseil EXCLUDE_FROM_ALL SYSTEM)
  endblock()
  add_library(whoholds_abseil INTERFACE)
  target_link_libraries(whoholds_abseil INTERFACE absl::btree absl::cleanup absl::flat_hash_map
    absl::flat_hash_set absl::node_hash_map absl::statusor absl::str_format absl::strings absl::time)
  add_library(whoholds::abseil ALIAS whoholds_abseil)
  return()
endif()

add_library(whoholds_abseil STATIC)
add_library(whoholds::abseil ALIAS whoholds_abseil)
set_target_properties(whoholds_abseil PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(whoholds_abseil SYSTEM PUBLIC "${abseil}")
if(NOT MSVC)
  target_compile_options(whoholds_abseil PRIVATE -w -g0)
endif()
if(WIN32)
  target_link_libraries(whoholds_abseil PUBLIC advapi32 dbghelp)
endif()

# Only the files that we need, in a few units. Those that define the same private names are apart.
function(whoholds_abseil_unit name)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"absl/\\1.cc\"\n")
  string(JOIN "" text ${ARGN})
  file(CONFIGURE OUTPUT "abseil/${name}.cc" CONTENT "${text}")
  target_sources(whoholds_abseil PRIVATE "${PROJECT_BINARY_DIR}/abseil/${name}.cc")
  if(NOT MSVC AND NOT name STREQUAL "hashing")
    set_source_files_properties("${PROJECT_BINARY_DIR}/abseil/${name}.cc" PROPERTIES COMPILE_OPTIONS -O1)
  endif()
endfunction()

# All that the library links. Nothing here may have a static constructor that does any work.
whoholds_abseil_unit(hashing base/internal/raw_logging container/internal/raw_hash_set
  hash/internal/city hash/internal/hash hash/internal/low_level_hash)
whoholds_abseil_unit(throwing base/internal/throw_delegate)

set(s strings/internal)
set(cctz time/internal/cctz/src)
whoholds_abseil_unit(strings numeric/int128 strings/ascii strings/escaping strings/match strings/numbers
  strings/str_cat strings/str_replace strings/str_split strings/string_view ${s}/escaping ${s}/memutil
  ${s}/utf8 ${s}/charconv_bigint ${s}/str_format/arg ${s}/str_format/bind ${s}/str_format/extension
  ${s}/str_format/float_conversion ${s}/str_format/output ${s}/str_format/parser)
whoholds_abseil_unit(status status/status status/status_payload_printer status/statusor strings/cord
  ${s}/cord_internal ${s}/cord_rep_btree_navigator ${s}/cord_rep_btree_reader ${s}/cord_rep_consume
  ${s}/cord_rep_crc ${s}/cord_rep_ring ${s}/cordz_functions ${s}/cordz_handle ${s}/cordz_info
  ${s}/charconv_parse base/internal/strerror profiling/internal/exponential_biased time/time)
whoholds_abseil_unit(locking base/internal/cycleclock base/internal/low_level_alloc base/internal/spinlock
  base/internal/spinlock_wait base/internal/sysinfo base/internal/thread_identity
  base/internal/unscaledcycleclock debugging/internal/address_is_readable debugging/internal/demangle
  debugging/internal/elf_mem_image debugging/internal/vdso_support debugging/stacktrace debugging/symbolize
  synchronization/internal/create_thread_identity synchronization/internal/graphcycles
  synchronization/internal/per_thread_sem synchronization/internal/waiter synchronization/mutex)
whoholds_abseil_unit(time time/clock time/duration ${cctz}/time_zone_fixed ${cctz}/time_zone_if
  ${cctz}/time_zone_impl ${cctz}/time_zone_info ${cctz}/time_zone_libc ${cctz}/time_zone_lookup
  ${cctz}/zone_info_source strings/charconv ${s}/cord_rep_btree)
whoholds_abseil_unit(time_zones ${cctz}/time_zone_posix)
