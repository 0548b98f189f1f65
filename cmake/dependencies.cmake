# Finds or fetches the third-party libraries; docs/building.md says where each comes from.
#
# Provides WHOHOLDS_MIMALLOC_SOURCE_DIR, whoholds::abseil, nlohmann_json::nlohmann_json, whoholds::cli11,
# whoholds::spdlog, whoholds::xxhash, whoholds::zlib and, on Linux, whoholds::libdw.

if(NOT "$ENV{WHOHOLDS_DEPS_DIR}" STREQUAL "")
  set(default_deps_dir "$ENV{WHOHOLDS_DEPS_DIR}")
elseif(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(default_deps_dir "$ENV{XDG_CACHE_HOME}/whoholds/deps")
else()
  set(default_deps_dir "$ENV{HOME}/.cache/whoholds/deps")
endif()
set(WHOHOLDS_DEPS_DIR "${default_deps_dir}" CACHE PATH "Where fetched dependencies are kept")
set(WHOHOLDS_MIMALLOC_SOURCE_DIR "" CACHE PATH "mimalloc's source tree; fetched if empty")
set(WHOHOLDS_ABSEIL_SOURCE_DIR "" CACHE PATH "Abseil's source tree; fetched if empty")
find_program(WHOHOLDS_APT_GET apt-get)

# Fills `folder` from the distribution's archive, unless it is there already or there is no apt.
function(whoholds_fetch_debian kind folder)
  if(WHOHOLDS_APT_GET AND NOT EXISTS "${folder}")
    list(JOIN ARGN " " packages)
    message(STATUS "Fetching ${kind} packages into ${folder}: ${packages}")
    execute_process(
      COMMAND bash "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/fetch_debian.sh" ${kind} "${folder}" ${ARGN})
  endif()
endfunction()

# Sets `variable` to a source tree: the one it names, else the sdist's, else the distribution's, else
# upstream's.
function(whoholds_find_source variable package repository tag)
  if(${variable})
    return()
  endif()
  set(folder "${PROJECT_SOURCE_DIR}/bundled/${package}")
  if(NOT EXISTS "${folder}")
    set(folder "${WHOHOLDS_DEPS_DIR}/${package}")
  endif()
  whoholds_fetch_debian(source "${folder}" ${package})
  if(NOT EXISTS "${folder}")
    message(STATUS "apt gave no source of ${package}, so ${tag} is cloned from upstream. "
                   "To use a tree of your own, set ${variable}.")
    execute_process(COMMAND bash "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/fetch_git.sh" "${folder}"
                            "${repository}" ${tag} COMMAND_ERROR_IS_FATAL ANY)
  endif()
  set(${variable} "${folder}" PARENT_SCOPE)
endfunction()

# The shim's libraries are built from source: packaged Abseil is not position-independent, and
# packaged mimalloc overrides malloc.
whoholds_find_source(WHOHOLDS_MIMALLOC_SOURCE_DIR mimalloc
                     https://github.com/microsoft/mimalloc.git v2.0.9)
whoholds_find_source(WHOHOLDS_ABSEIL_SOURCE_DIR abseil
                     https://github.com/abseil/abseil-cpp.git 20220623.1)
# For scripts/wheel, which puts them into the sdist.
file(CONFIGURE OUTPUT source_trees.txt
     CONTENT "${WHOHOLDS_MIMALLOC_SOURCE_DIR}\n${WHOHOLDS_ABSEIL_SOURCE_DIR}\n")

include("${CMAKE_CURRENT_LIST_DIR}/abseil.cmake")

# The rest are headers and static archives, so that the installed command needs only libc.
set(dev_packages libcli11-dev nlohmann-json3-dev libspdlog-dev libfmt-dev libxxhash-dev
                 libdw-dev libelf-dev zlib1g-dev liblzma-dev libbz2-dev libncurses-dev)
set(dev_headers CLI/CLI.hpp nlohmann/json.hpp spdlog/spdlog.h fmt/format.h xxhash.h)
if(NOT WIN32)
  list(APPEND dev_headers elfutils/libdwfl.h libelf.h gelf.h dwarf.h zlib.h zconf.h
                          ncursesw/curses.h ncurses_dll.h unctrl.h)
  set(dev_archives dw elf z lzma bz2)
endif()

# Looks under the given prefixes and then the system's. Sets dev_includes, dev_libraries and
# dev_missing.
function(whoholds_find_dev_files)
  set(dev_includes "")
  set(dev_libraries "")
  set(dev_missing "")
  list(PREPEND CMAKE_PREFIX_PATH ${ARGN})
  foreach(header IN LISTS dev_headers)
    unset(found)
    find_path(found ${header} PATHS /usr/include NO_CACHE)
    if(found AND CMAKE_CROSSCOMPILING)
      # These headers suit any system, but those beside them may be the build machine's C library.
      string(REGEX MATCH "^[^/]+" top ${header})
      file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/headers")
      file(CREATE_LINK "${found}/${top}" "${PROJECT_BINARY_DIR}/headers/${top}" SYMBOLIC)
      list(APPEND dev_includes "${PROJECT_BINARY_DIR}/headers")
    elseif(found)
      list(APPEND dev_includes "${found}")
    else()
      list(APPEND dev_missing ${header})
    endif()
  endforeach()
  foreach(name IN LISTS dev_archives)
    unset(found)
    # Some distributions ship no static archives; there the command links the shared libraries.
    find_library(found NAMES lib${name}.a ${name} NO_CACHE)
    if(found)
      list(APPEND dev_libraries "${found}")
    else()
      list(APPEND dev_missing lib${name}.a)
    endif()
  endforeach()
  # elfutils needs zstd from 0.189 on.
  unset(found)
  find_library(found libzstd.a NO_CACHE)
  if(found)
    list(APPEND dev_libraries "${found}")
  endif()
  list(REMOVE_DUPLICATES dev_includes)
  return(PROPAGATE dev_includes dev_libraries dev_missing)
endfunction()

option(WHOHOLDS_FETCH_DEV_PACKAGES "Fetch the -dev packages even if they are installed" OFF)
whoholds_find_dev_files()
if(dev_missing OR WHOHOLDS_FETCH_DEV_PACKAGES)
  # Another list needs another folder.
  string(MD5 list_name "${dev_packages}")
  whoholds_fetch_debian(binary "${WHOHOLDS_DEPS_DIR}/dev-${list_name}" ${dev_packages} libzstd-dev)
  whoholds_find_dev_files("${WHOHOLDS_DEPS_DIR}/dev-${list_name}/usr")
endif()
if(dev_missing)
  list(JOIN dev_missing ", " dev_missing)
  list(JOIN dev_packages " " dev_packages)
  message(FATAL_ERROR "Not found: ${dev_missing}. Without apt or root, build with scripts/wheel, "
                      "which takes them from conda-forge. Or install Debian's:\n"
                      "  sudo apt-get install ${dev_packages}")
endif()

foreach(target nlohmann_json::nlohmann_json whoholds::cli11 whoholds::spdlog whoholds::xxhash
               whoholds::libdw whoholds::zlib)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${dev_includes})
endforeach()
target_compile_definitions(whoholds::spdlog INTERFACE SPDLOG_FMT_EXTERNAL FMT_HEADER_ONLY SPDLOG_NO_TLS)
target_compile_definitions(whoholds::xxhash INTERFACE XXH_INLINE_ALL)

if(WIN32)
  set(ZLIB_USE_STATIC_LIBS ON)
  if(CMAKE_CROSSCOMPILING AND NOT ZLIB_ROOT)
    whoholds_fetch_debian(binary "${WHOHOLDS_DEPS_DIR}/mingw" libz-mingw-w64-dev)
    set(ZLIB_ROOT "${WHOHOLDS_DEPS_DIR}/mingw/usr/x86_64-w64-mingw32" /usr/x86_64-w64-mingw32)
  endif()
  find_package(ZLIB REQUIRED)
  target_link_libraries(whoholds::zlib INTERFACE ZLIB::ZLIB)
else()
  target_link_libraries(whoholds::libdw INTERFACE ${dev_libraries} ${CMAKE_DL_LIBS})
  target_link_libraries(whoholds::zlib INTERFACE whoholds::libdw)
endif()
