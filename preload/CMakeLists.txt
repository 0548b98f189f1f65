add_library(whoholds_shim SHARED)
whoholds_add_sources(whoholds_shim)
set_target_properties(whoholds_shim PROPERTIES
  OUTPUT_NAME whoholds
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_link_libraries(whoholds_shim PRIVATE whoholds_hooks whoholds_private_heap whoholds_in_host)
target_include_directories(whoholds_shim PUBLIC "${PROJECT_SOURCE_DIR}/include")
target_compile_definitions(whoholds_shim PRIVATE "WHOHOLDS_VERSION=\"${PROJECT_VERSION}\"")

if(WIN32)
  set_target_properties(whoholds_shim PROPERTIES PREFIX "" DEFINE_SYMBOL WHOHOLDS_BUILDING_LIBRARY)
  return()
endif()

target_link_options(whoholds_shim PRIVATE
  -static-libstdc++ -static-libgcc
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
  LINKER:--exclude-libs,ALL,--gc-sections,--as-needed,-Bsymbolic-functions
  LINKER:-z,now,-z,defs,-z,nodelete,-z,initfirst)

# Whatever the shim and its static libraries allocate comes from platform/linux/private_heap.cc.
foreach(symbol malloc calloc realloc free
               _Znwm _Znam _ZnwmRKSt9nothrow_t _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm
               # These go to linux/no_streams.cc.
               _ZNSt8ios_base4InitC1Ev _ZNSt8ios_base4InitD1Ev __cxa_atexit
               # And this to platform/linux/loader/frame_index.cc.
               _Unwind_Find_FDE)
  target_link_options(whoholds_shim PRIVATE "LINKER:--wrap=${symbol}")
endforeach()
