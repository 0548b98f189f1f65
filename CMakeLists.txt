cmake_minimum_required(VERSION 3.25)
project(whoholds VERSION 0.1.0 LANGUAGES C CXX)

option(WHOHOLDS_BUILD_TESTS "Build the unit tests, which need GoogleTest" OFF)
option(WHOHOLDS_WERROR "Treat warnings in our own code as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Any static library may end up in libwhoholds.so, which exports only its hooks and should carry
# only the functions that it calls.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-ffunction-sections -fdata-sections)

# The command looks for the library in ../lib, so the build tree has the shape of an installed one.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

include(cmake/compiler_cache.cmake)
include(cmake/dependencies.cmake)
include(cmake/shim_libraries.cmake OPTIONAL)

# From here on, the code is ours.
add_compile_options(-Wall -Wextra $<$<BOOL:${WHOHOLDS_WERROR}>:-Werror>)
include_directories("${PROJECT_SOURCE_DIR}")

foreach(folder platform recording tracker hooks preload analysis report)
  if(EXISTS "${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt")
    add_subdirectory(${folder})
  endif()
endforeach()

if(TARGET whoholds_shim AND TARGET whoholds_analysis)
  add_subdirectory(cli)
endif()

if(WHOHOLDS_BUILD_TESTS AND TARGET whoholds_analysis)
  enable_testing()
  add_subdirectory(tests)
endif()
