# What is installed, with the files by which CMake and pkg-config find it. Every path in those is
# relative, so a prefix can be moved, and the build tree and a wheel serve as prefixes too.

include(CMakePackageConfigHelpers)

set(package_dir "${PROJECT_BINARY_DIR}/lib/cmake/whoholds")
configure_file(cmake/whoholdsConfig.cmake "${package_dir}/whoholdsConfig.cmake" COPYONLY)
# The ABI only grows, so any later version will do.
write_basic_package_version_file("${package_dir}/whoholdsConfigVersion.cmake"
  COMPATIBILITY AnyNewerVersion)
foreach(name whoholds whoholds-allocators)
  configure_file(cmake/${name}.pc.in lib/pkgconfig/${name}.pc @ONLY)
endforeach()
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/include" "${PROJECT_BINARY_DIR}/include" SYMBOLIC)

# In a wheel these become bin/, lib/ and include/ of the environment, so that no Python stands
# between the user and the command.
if(SKBUILD)
  set(bin_dir "${SKBUILD_SCRIPTS_DIR}")
  set(prefix "${SKBUILD_DATA_DIR}/")
else()
  set(bin_dir bin)
  set(prefix "")
endif()
install(TARGETS whoholds DESTINATION "${bin_dir}")
install(TARGETS whoholds_shim whoholds_allocators DESTINATION "${prefix}lib")
install(DIRECTORY include/whoholds DESTINATION "${prefix}include")
install(DIRECTORY "${PROJECT_BINARY_DIR}/lib/cmake" "${PROJECT_BINARY_DIR}/lib/pkgconfig"
        DESTINATION "${prefix}lib")
