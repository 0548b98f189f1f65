# All of the command but main(), so that tests and fuzzers can link its parts.
add_library(whoholds_command STATIC)
whoholds_add_sources(whoholds_command EXCEPT "^main\\.cc$|/gnu/")
target_link_libraries(whoholds_command PUBLIC
  whoholds_analysis whoholds_options whoholds_platform whoholds_reader whoholds_report
  whoholds::abseil
  nlohmann_json::nlohmann_json whoholds::cli11 whoholds::libdw whoholds::spdlog whoholds::xxhash)
if(WIN32)
  target_link_libraries(whoholds_command PUBLIC ntdll psapi)
endif()

add_executable(whoholds main.cc)
target_link_libraries(whoholds PRIVATE whoholds_command)
if(MSVC)
  target_sources(whoholds PRIVATE windows/whoholds.manifest)
elseif(WIN32)
  target_sources(whoholds PRIVATE windows/whoholds.rc windows/gnu/utf8_paths.cc)
  target_link_options(whoholds PRIVATE LINKER:--wrap=mbrtowc)
  set_source_files_properties(windows/whoholds.rc PROPERTIES
    OBJECT_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/windows/whoholds.manifest")
else()
  target_link_options(whoholds PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections,--as-needed)
endif()
add_dependencies(whoholds whoholds_shim)
