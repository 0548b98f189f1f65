add_library(whoholds_analysis STATIC
  analyze.cc
  coverage.cc
  files.cc
  graph.cc
  peak.cc
  routine_copies.cc
  second_copy.cc
  suppressions.cc
  symbolizer.cc
  user_code.cc)
target_link_libraries(whoholds_analysis PUBLIC whoholds_reader PRIVATE whoholds::libdw)
target_compile_options(whoholds_analysis PRIVATE -Wno-missing-field-initializers)
