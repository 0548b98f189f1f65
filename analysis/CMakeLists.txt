add_library(whoholds_analysis STATIC)
whoholds_add_sources(whoholds_analysis)
target_link_libraries(whoholds_analysis PUBLIC whoholds_reader whoholds::abseil)
target_link_libraries(whoholds_analysis PRIVATE $<IF:$<BOOL:${WIN32}>,dbghelp,whoholds::libdw>)
