add_library(whoholds_tracker STATIC)
whoholds_add_sources(whoholds_tracker)
target_link_libraries(whoholds_tracker
  PUBLIC whoholds_writer absl::btree absl::flat_hash_set absl::inlined_vector
  PRIVATE whoholds_in_host whoholds::xxhash nlohmann_json::nlohmann_json)
