file(GLOB web_sources CONFIGURE_DEPENDS web/src/*)
set(embedded "${CMAKE_CURRENT_BINARY_DIR}/embedded.cc")
add_custom_command(OUTPUT "${embedded}"
  COMMAND "${CMAKE_COMMAND}" "-DDEPS_DIR=${WHOHOLDS_DEPS_DIR}" "-DVERSION=${PROJECT_VERSION}"
          "-DOUTPUT=${embedded}" -P "${CMAKE_CURRENT_SOURCE_DIR}/web/bundle.cmake"
  DEPENDS ${web_sources} web/bundle.cmake web/install.sh web/package-lock.json web/embedded.cc.in
  COMMENT "Bundling the page"
  VERBATIM)

add_library(whoholds_report STATIC "${embedded}")
whoholds_add_sources(whoholds_report EXCEPT "/node_modules/")
target_link_libraries(whoholds_report PRIVATE
  whoholds::abseil nlohmann_json::nlohmann_json whoholds::zlib)
