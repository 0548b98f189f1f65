# What is installed, with the files by which CMake and pkg-config find it. Every path in those is
# relative, so a prefix can be moved, and the build tree and a wheel serve as prefixes too.

include(CMakePackageConfigHelpers)

set(package_dir "${PROJECT_BINARY_DIR}/lib/cmake/whoholds")
# The ABI only grows, so any later version will do.
write_basic_package_version_file("${package_dir}/whoholdsConfigVersion.cmake"
  COMPATIBILITY AnyNewerVersion)
if(NOT CMAKE_HOST_WIN32)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/include" "${PROJECT_BINARY_DIR}/include" SYMBOLIC)
endif()

# In a wheel these become bin/, lib/ and include/ of the environment, so that no Python stands
# between the user and the command.
if(SKBUILD)
  set(bin_dir "${SKBUILD_SCRIPTS_DIR}")
  set(prefix "${SKBUILD_DATA_DIR}/")
else()
  set(bin_dir bin)
  set(prefix "")
endif()
set(libraries whoholds_shim)
if(TARGET whoholds_allocators)
  list(APPEND libraries whoholds_allocators)
endif()
install(TARGETS whoholds ${libraries}
  RUNTIME DESTINATION "${bin_dir}" LIBRARY DESTINATION "${prefix}lib" ARCHIVE DESTINATION "${prefix}lib")
install(DIRECTORY include/whoholds DESTINATION "${prefix}include")
install(DIRECTORY "${PROJECT_BINARY_DIR}/lib/cmake" DESTINATION "${prefix}lib")

if(SKBUILD AND WHOHOLDS_LICENCES_DIR)
  install(DIRECTORY "${WHOHOLDS_LICENCES_DIR}/" DESTINATION "${SKBUILD_METADATA_DIR}/licenses")
  install(FILES "${PROJECT_BINARY_DIR}/report/page-libraries.txt"
          DESTINATION "${SKBUILD_METADATA_DIR}/licenses")
endif()

if(WIN32)
  configure_file(cmake/whoholdsConfig.windows.cmake "${package_dir}/whoholdsConfig.cmake" @ONLY)
  set_target_properties(${libraries} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  set_target_properties(whoholds PROPERTIES PDB_NAME whoholds.exe)  # The DLL has the same stem.
  if(NOT SKBUILD)
    install(FILES README.md DESTINATION .)
    install(DIRECTORY docs DESTINATION .)
    set(CPACK_GENERATOR ZIP)
    set(CPACK_PACKAGE_FILE_NAME whoholds-${PROJECT_VERSION}-win_amd64)
    set(CPACK_STRIP_FILES ON)
    include(CPack)
  endif()
else()
  configure_file(cmake/whoholdsConfig.cmake "${package_dir}/whoholdsConfig.cmake" COPYONLY)
  foreach(name whoholds whoholds-allocators)
    configure_file(cmake/${name}.pc.in lib/pkgconfig/${name}.pc @ONLY)
  endforeach()
  install(DIRECTORY "${PROJECT_BINARY_DIR}/lib/pkgconfig" DESTINATION "${prefix}lib")
endif()
