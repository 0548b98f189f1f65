file(GLOB sources CONFIGURE_DEPENDS *.cc cuda/*.cc libc/*.cc native/*.cc python/*.cc torch/*.cc)
# Objects, not an archive: nothing refers to a hook, and all of them must be linked.
add_library(whoholds_hooks OBJECT ${sources})
target_link_libraries(whoholds_hooks
  PUBLIC whoholds_tracker
  PRIVATE whoholds_in_host whoholds::xxhash)
