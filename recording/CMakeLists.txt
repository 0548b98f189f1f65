add_library(whoholds_options STATIC effort/governor.cc options/options.cc
  secrets/command.cc secrets/keyed_hash.cc secrets/shapes.cc secrets/source_parts.cc
  secrets/source_text.cc secrets/values.cc secrets/vocabulary.cc)
target_link_libraries(whoholds_options PRIVATE whoholds_in_host)

add_library(whoholds_writer STATIC writer.cc)
target_link_libraries(whoholds_writer
  PUBLIC whoholds_options whoholds_platform
  PRIVATE whoholds_in_host)

add_library(whoholds_reader STATIC reader.cc)
target_link_libraries(whoholds_reader PUBLIC whoholds_options whoholds::abseil)
