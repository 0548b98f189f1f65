add_library(whoholds_platform STATIC
  linux/exclusive.cc
  linux/files.cc
  linux/memory.cc
  linux/modules.cc
  linux/own_pages.cc
  linux/process.cc
  linux/unwind.cc)
target_link_libraries(whoholds_platform
  PUBLIC absl::flat_hash_map absl::function_ref
  PRIVATE whoholds_in_host)

add_library(whoholds_private_heap OBJECT linux/private_heap.cc)
target_link_libraries(whoholds_private_heap
  PUBLIC whoholds_platform whoholds_mimalloc
  PRIVATE whoholds_in_host)
