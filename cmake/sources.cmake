# Keeps the build short. Most of a small file's time goes into parsing the standard library and
# Abseil and instantiating their templates, so headers are precompiled and files share units.

option(WHOHOLDS_QUICK_BUILD "Precompile headers, and compile each folder as one unit" ON)

# whoholds_add_sources(TARGET [EXCEPT REGEX]) gives a target the *.cc files below the current folder,
# without those in the folder of another system or processor.
#
# The files of one subfolder form a unit, and so do all that belong to the system. Two files of one
# unit may not use the same name for different things, even in unnamed namespaces.
function(whoholds_add_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCEPT" "")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cc)
  if(WIN32)
    list(FILTER sources EXCLUDE REGEX "(^|/)linux/")
  else()
    list(FILTER sources EXCLUDE REGEX "(^|/)windows/")
    set(other_processors x86_64 aarch64)
    list(REMOVE_ITEM other_processors ${CMAKE_SYSTEM_PROCESSOR})
    list(JOIN other_processors "|" other_processors)
    list(FILTER sources EXCLUDE REGEX "/(${other_processors})/")
  endif()
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "${arg_EXCEPT}")
  endif()
  if(NOT WHOHOLDS_QUICK_BUILD)
    target_sources(${target} PRIVATE ${sources})
    return()
  endif()

  # CMake's own units name their files by absolute paths, and checkouts could not share them in ccache.
  cmake_path(RELATIVE_PATH CMAKE_CURRENT_SOURCE_DIR BASE_DIRECTORY "${PROJECT_SOURCE_DIR}"
             OUTPUT_VARIABLE folder)
  foreach(source IN LISTS sources)
    if(source MATCHES "(^|/)${WHOHOLDS_OS}/")
      set(unit ${WHOHOLDS_OS})
    elseif(source MATCHES "^([^/]+)/")
      set(unit ${CMAKE_MATCH_1})
    else()
      set(unit top)
    endif()
    list(APPEND units ${unit})
    string(APPEND text_of_${unit} "#include \"${folder}/${source}\"\n")
  endforeach()
  list(REMOVE_DUPLICATES units)
  foreach(unit IN LISTS units)
    file(CONFIGURE OUTPUT "units/${unit}.cc" CONTENT "${text_of_${unit}}")
    target_sources(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/units/${unit}.cc")
  endforeach()
endfunction()

# whoholds_add_headers(NAME [HEADER...]) precompiles the usual headers, and those given, with the
# flags of the target NAME that it makes. Targets with the same flags pass NAME to whoholds_use_headers.
function(whoholds_add_headers name)
  file(CONFIGURE OUTPUT "${name}.cc" CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL "${CMAKE_CURRENT_BINARY_DIR}/${name}.cc")
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(${name} SYSTEM PRIVATE "${WHOHOLDS_ABSEIL_SOURCE_DIR}")
  target_precompile_headers(${name} PRIVATE
    <algorithm> <array> <atomic> <chrono> <deque> <functional> <map> <memory> <optional> <set> <span>
    <sstream> <string> <vector> ${ARGN})
endfunction()

function(whoholds_use_headers name)
  # Clang's precompiled headers name their build folder, so checkouts could not share them in ccache.
  if(WHOHOLDS_QUICK_BUILD AND NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    foreach(target IN LISTS ARGN)
      target_precompile_headers(${target} REUSE_FROM ${name})
    endforeach()
  endif()
endfunction()
