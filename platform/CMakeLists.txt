file(GLOB sources CONFIGURE_DEPENDS linux/*.cc)
list(FILTER sources EXCLUDE REGEX /private_heap.cc$)
add_library(whoholds_platform STATIC ${sources})
target_link_libraries(whoholds_platform
  PUBLIC absl::flat_hash_map absl::function_ref
  PRIVATE whoholds_in_host)

add_library(whoholds_private_heap OBJECT linux/private_heap.cc)
target_link_libraries(whoholds_private_heap
  PUBLIC whoholds_platform whoholds_mimalloc
  PRIVATE whoholds_in_host)
