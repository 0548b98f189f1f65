# find_package(whoholds) gives:
#
#   whoholds::whoholds     the C API and the C++ header
#   whoholds::allocators   the tagged heaps, with their std::pmr and LibTorch fronts
#   whoholds::command      the whoholds command, for add_test

get_filename_component(_whoholds_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_whoholds_prefix "${_whoholds_prefix}/../../.." ABSOLUTE)

if(NOT EXISTS "${_whoholds_prefix}/lib/libwhoholds.so")
  set(whoholds_FOUND FALSE)
  set(whoholds_NOT_FOUND_MESSAGE "${_whoholds_prefix}/lib/libwhoholds.so is missing")
elseif(NOT TARGET whoholds::whoholds)
  add_library(whoholds::whoholds SHARED IMPORTED)
  set_target_properties(whoholds::whoholds PROPERTIES
    IMPORTED_LOCATION "${_whoholds_prefix}/lib/libwhoholds.so"
    IMPORTED_SONAME libwhoholds.so
    # It defines malloc and the CUDA driver's functions, but only forwards them.
    INTERFACE_LINK_OPTIONS "LINKER:--no-as-needed"
    INTERFACE_INCLUDE_DIRECTORIES "${_whoholds_prefix}/include")

  add_library(whoholds::allocators SHARED IMPORTED)
  set_target_properties(whoholds::allocators PROPERTIES
    IMPORTED_LOCATION "${_whoholds_prefix}/lib/libwhoholds_allocators.so"
    IMPORTED_SONAME libwhoholds_allocators.so
    INTERFACE_LINK_LIBRARIES whoholds::whoholds)

  add_executable(whoholds::command IMPORTED)
  set_target_properties(whoholds::command PROPERTIES
    IMPORTED_LOCATION "${_whoholds_prefix}/bin/whoholds")
endif()

unset(_whoholds_prefix)
