# The fuzzers and the test of threads. scripts/sanitize builds and runs them.

function(whoholds_add_checker name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} EXCLUDE_FROM_ALL ${arg_SOURCES})
  # The unwinder uses a function that only the static libgcc exports.
  target_link_libraries(${name} PRIVATE -static-libgcc ${arg_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/fuzz")
endfunction()

add_library(whoholds_fuzz_entry OBJECT EXCLUDE_FROM_ALL fuzz.cc)
target_link_options(whoholds_fuzz_entry INTERFACE -fsanitize=fuzzer)
add_custom_target(fuzzers)

function(whoholds_add_fuzzer name)
  whoholds_add_checker(${name}_fuzzer SOURCES ${name}_fuzzer.cc ${ARGN} LIBRARIES whoholds_fuzz_entry)
  add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

set(reports whoholds_report whoholds_analysis nlohmann_json::nlohmann_json)

whoholds_add_fuzzer(recording recording_mutator.cc LIBRARIES ${reports})
whoholds_add_fuzzer(saved_report LIBRARIES ${reports})
whoholds_add_fuzzer(suppressions LIBRARIES whoholds_analysis)
whoholds_add_fuzzer(options LIBRARIES whoholds_options whoholds::abseil)
whoholds_add_fuzzer(secrets LIBRARIES whoholds_options whoholds::abseil)
whoholds_add_fuzzer(checkpoint LIBRARIES whoholds_tracker)
whoholds_add_fuzzer(small_files LIBRARIES whoholds_command)

set(threads threads_test.cc "${PROJECT_SOURCE_DIR}/cli/output/progress_lines.cc")
set(under_threads whoholds_tracker whoholds_analysis whoholds::abseil whoholds_test_main)
whoholds_add_checker(threads_test SOURCES ${threads} LIBRARIES ${under_threads})

# TSan needs no build of its own: the libraries that several threads can reach are compiled again.
foreach(library IN ITEMS whoholds_platform whoholds_writer whoholds_tracker whoholds_analysis)
  get_target_property(folder ${library} SOURCE_DIR)
  get_target_property(sources ${library} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${folder}")
    list(APPEND threads "${source}")
  endforeach()
endforeach()
whoholds_add_checker(threads_test_tsan SOURCES ${threads}
  LIBRARIES ${under_threads} whoholds::libdw whoholds::xxhash nlohmann_json::nlohmann_json)
target_compile_options(threads_test_tsan PRIVATE -O0 -fsanitize=thread -w)
target_link_options(threads_test_tsan PRIVATE -fsanitize=thread)
set_target_properties(threads_test_tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
