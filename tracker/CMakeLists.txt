add_library(whoholds_tracker STATIC
  anchor_scan.cc
  block_table.cc
  byte_check.cc
  checkpoint_header.cc
  content_match.cc
  content_search.cc
  copy_ledger.cc
  edge_table.cc
  elements.cc
  ends_index.cc
  file_table.cc
  holder_log.cc
  layout.cc
  peak_meter.cc
  provenance.cc
  session.cc
  snapshot_schedule.cc
  stack_table.cc
  tracker.cc)
target_link_libraries(whoholds_tracker
  PUBLIC whoholds_writer absl::btree absl::flat_hash_set absl::inlined_vector
  PRIVATE whoholds_in_host whoholds::xxhash nlohmann_json::nlohmann_json)
