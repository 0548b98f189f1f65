cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(whoholds VERSION ${version} LANGUAGES C CXX)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)

option(WHOHOLDS_BUILD_TESTS "Build the unit tests, which need GoogleTest" OFF)
option(WHOHOLDS_WERROR "Treat warnings in our own code as errors" OFF)
option(WHOHOLDS_OPTIMISE_COMMAND "Optimise the command too, and not only the library" ON)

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
if(WIN32)
  set(WHOHOLDS_OS windows)
  # Windows 10, and a windows.h that leaves min, max and ERROR alone.
  add_compile_definitions(_WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN NOMINMAX NOGDI)
  # MinGW's GCC takes an inline function to leave those registers alone that its own copy does, but the
  # linker may keep another unit's copy.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-ipa-ra>)
else()
  set(WHOHOLDS_OS linux)
  # char is unsigned on aarch64, and all of this is tested with a signed one.
  add_compile_options(-ffunction-sections -fdata-sections -fsigned-char)
endif()

# The command looks for the library in ../lib, so the build tree has the shape of an installed one.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

include(cmake/compiler_cache.cmake)
include(cmake/sources.cmake)
include(cmake/dependencies.cmake)
include(cmake/shim_libraries.cmake)

# From here on, the code is ours.
if(MSVC)
  add_compile_options(/W3 /utf-8 /permissive- /bigobj $<$<BOOL:${WHOHOLDS_WERROR}>:/WX>)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS)
else()
  add_compile_options(-Wall -Wextra $<$<BOOL:${WHOHOLDS_WERROR}>:-Werror>)
  # Line tables are enough for stacks and profiles, and the rest takes a fifth of the build.
  add_compile_options($<$<CONFIG:RelWithDebInfo>:-g1>)
endif()
include_directories("${PROJECT_SOURCE_DIR}")

add_subdirectory(platform)
add_subdirectory(recording)
add_subdirectory(tracker)
add_subdirectory(hooks)
add_subdirectory(preload)
add_subdirectory(allocators)
whoholds_add_headers(whoholds_host_headers <absl/container/btree_map.h> <absl/container/flat_hash_map.h>
  <absl/container/flat_hash_set.h> <absl/container/inlined_vector.h> <absl/functional/function_ref.h>)
target_link_libraries(whoholds_host_headers PRIVATE whoholds_in_host)
whoholds_use_headers(whoholds_host_headers whoholds_tracker whoholds_hooks whoholds_shim)

add_subdirectory(analysis)
add_subdirectory(report)
add_subdirectory(cli)

# These run outside the watched process. At -O1 they compile in three quarters of the time.
set(command_libraries whoholds_analysis whoholds_report whoholds_command)
whoholds_add_headers(whoholds_command_headers <filesystem> <fstream> <absl/container/flat_hash_map.h>
  <absl/functional/function_ref.h> <absl/status/statusor.h> <absl/strings/str_format.h>
  <absl/strings/str_join.h> <absl/strings/str_split.h>)
whoholds_use_headers(whoholds_command_headers ${command_libraries})
if(NOT MSVC)
  foreach(target IN LISTS command_libraries ITEMS whoholds whoholds_command_headers)
    # At -O1, GCC 12 sees bounds broken in every short std::string.
    target_compile_options(${target} PRIVATE -Wno-missing-field-initializers -Wno-array-bounds
      "$<IF:$<BOOL:${WHOHOLDS_OPTIMISE_COMMAND}>,$<$<CONFIG:Release,RelWithDebInfo>:-O1>,-O0;-g0>")
  endforeach()
endif()
include(cmake/package.cmake)

if(WHOHOLDS_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
