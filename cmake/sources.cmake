# whoholds_add_sources(TARGET [EXCEPT REGEX]) gives a target the *.cc files below the current folder,
# without those in another system's folder.
#
# The files of one subfolder are compiled as one unit, and so are all that belong to the system. Most
# of a small file's time goes into the standard library's templates, which a unit pays for once. So
# two files of one unit may not use the same name for different things, even in unnamed namespaces.

option(WHOHOLDS_UNITY "Compile the files of each folder as one unit" OFF)

function(whoholds_add_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCEPT" "")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cc)
  if(WIN32)
    list(FILTER sources EXCLUDE REGEX "(^|/)linux/")
  else()
    list(FILTER sources EXCLUDE REGEX "(^|/)windows/")
  endif()
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "${arg_EXCEPT}")
  endif()
  foreach(source IN LISTS sources)
    if(source MATCHES "(^|/)${WHOHOLDS_OS}/")
      set(unit ${WHOHOLDS_OS})
    elseif(source MATCHES "^([^/]+)/")
      set(unit ${CMAKE_MATCH_1})
    else()
      set(unit top)
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${unit})
  endforeach()
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${WHOHOLDS_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()
