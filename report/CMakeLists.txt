file(READ web/report.css WHOHOLDS_STYLE_SHEET)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS web/report.css)
configure_file(embedded.cc.in embedded.cc @ONLY)

add_library(whoholds_report STATIC
  html.cc json.cc summary.cc text.cc wording.cc "${CMAKE_CURRENT_BINARY_DIR}/embedded.cc")
target_link_libraries(whoholds_report PRIVATE absl::str_format absl::strings nlohmann_json::nlohmann_json)
