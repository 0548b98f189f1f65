# Compiles through ccache, if it is installed, in such a way that all checkouts share its entries.

find_program(WHOHOLDS_CCACHE ccache)
# Only Ninja runs every compiler in the top build folder, where the link below is.
if(WHOHOLDS_CCACHE AND CMAKE_GENERATOR STREQUAL "Ninja" AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}/source" SYMBOLIC)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      bash "${CMAKE_CURRENT_LIST_DIR}/cached_compile.sh" "${PROJECT_SOURCE_DIR}" "${WHOHOLDS_CCACHE}")
  set(CMAKE_C_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()
