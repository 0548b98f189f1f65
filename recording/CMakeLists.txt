add_library(whoholds_options STATIC effort/governor.cc options/options.cc secrets/secrets.cc)
target_link_libraries(whoholds_options PRIVATE whoholds_in_host)

add_library(whoholds_writer STATIC writer.cc)
target_link_libraries(whoholds_writer
  PUBLIC whoholds_options whoholds_platform
  PRIVATE whoholds_in_host)

add_library(whoholds_reader STATIC reader.cc)
target_link_libraries(whoholds_reader PUBLIC whoholds_options whoholds::abseil)
