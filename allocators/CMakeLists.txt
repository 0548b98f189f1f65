# An ordinary mimalloc, with its per-thread heaps, that neither overrides malloc nor is exported.
add_library(whoholds_allocators_mimalloc STATIC "${WHOHOLDS_MIMALLOC_SOURCE_DIR}/src/static.c")
target_include_directories(whoholds_allocators_mimalloc SYSTEM
  PUBLIC "${WHOHOLDS_MIMALLOC_SOURCE_DIR}/include")
target_compile_definitions(whoholds_allocators_mimalloc PRIVATE NDEBUG)
target_compile_options(whoholds_allocators_mimalloc PRIVATE -w)

add_library(whoholds_allocators SHARED heap.cc)
target_link_libraries(whoholds_allocators PRIVATE whoholds_allocators_mimalloc whoholds_shim)
if(NOT MSVC)
  target_compile_options(whoholds_allocators PRIVATE -fno-exceptions -Wno-missing-field-initializers)
endif()
if(WIN32)
  target_link_libraries(whoholds_allocators_mimalloc PRIVATE advapi32 bcrypt)
  set_target_properties(whoholds_allocators PROPERTIES
    PREFIX "" DEFINE_SYMBOL WHOHOLDS_BUILDING_ALLOCATORS)
  return()
endif()

target_link_libraries(whoholds_allocators PRIVATE pthread)
target_link_options(whoholds_allocators PRIVATE
  -static-libstdc++ -static-libgcc
  LINKER:--exclude-libs,ALL,--gc-sections,--as-needed,-z,defs,-z,nodelete)
set_target_properties(whoholds_allocators PROPERTIES
  INSTALL_RPATH "$ORIGIN"
  BUILD_WITH_INSTALL_RPATH ON)
