add_library(whoholds_analysis STATIC
  analyze.cc
  coverage.cc
  cycle.cc
  dominators.cc
  files.cc
  graph.cc
  heap.cc
  holder_paths.cc
  holders.cc
  oversized_view.cc
  peak.cc
  retained.cc
  rings.cc
  routine_copies.cc
  second_copy.cc
  suppressions.cc
  suspects.cc
  symbolizer.cc
  user_code.cc)
target_link_libraries(whoholds_analysis PUBLIC whoholds_reader absl::flat_hash_map absl::flat_hash_set PRIVATE whoholds::libdw)
target_compile_options(whoholds_analysis PRIVATE -Wno-missing-field-initializers)
