add_executable(whoholds_unit_tests)
whoholds_add_sources(whoholds_unit_tests)
target_link_libraries(whoholds_unit_tests PRIVATE
  whoholds_analysis whoholds_options whoholds_report whoholds_tracker whoholds_writer
  nlohmann_json::nlohmann_json GTest::gmock whoholds_test_main)
if(NOT WIN32)
  # The unwinder uses a function that only the static libgcc has.
  target_link_options(whoholds_unit_tests PRIVATE -static-libgcc -static-libstdc++)
endif()
# GoogleTest's macros take long to optimise, and the code under test is compiled elsewhere.
target_compile_options(whoholds_unit_tests PRIVATE -O0 -g0)
set_target_properties(whoholds_unit_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
gtest_discover_tests(whoholds_unit_tests DISCOVERY_MODE PRE_TEST)
