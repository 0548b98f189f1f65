add_library(whoholds_tracker STATIC)
whoholds_add_sources(whoholds_tracker)
target_link_libraries(whoholds_tracker
  PUBLIC whoholds_writer whoholds::abseil
  PRIVATE whoholds_in_host whoholds::xxhash nlohmann_json::nlohmann_json)
