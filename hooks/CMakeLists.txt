if(WIN32)
  set(elsewhere "^(libc|native)/|^(cuda/(cupti|exports)|torch/(hooks|itanium_classes))\\.cc$")
else()
  set(elsewhere "^win32/")
endif()
# Objects, not an archive: nothing refers to a hook, and all of them must be linked.
add_library(whoholds_hooks OBJECT)
whoholds_add_sources(whoholds_hooks EXCEPT "${elsewhere}")
target_link_libraries(whoholds_hooks
  PUBLIC whoholds_tracker
  PRIVATE whoholds_in_host whoholds::xxhash)
