add_library(whoholds_platform STATIC)
whoholds_add_sources(whoholds_platform EXCEPT "/private_heap\\.cc$|/gnu/")
target_link_libraries(whoholds_platform
  PUBLIC whoholds::abseil
  PRIVATE whoholds_in_host)

add_library(whoholds_private_heap OBJECT ${WHOHOLDS_OS}/private_heap.cc)
target_link_libraries(whoholds_private_heap
  PUBLIC whoholds_platform whoholds_mimalloc
  PRIVATE whoholds_in_host)

if(WIN32)
  target_link_libraries(whoholds_platform PUBLIC ntdll)
  if(MSVC)
    enable_language(ASM_MASM)
    target_sources(whoholds_platform PRIVATE windows/msvc/assembly.asm)
  else()
    target_sources(whoholds_platform PRIVATE windows/gnu/assembly.cc)
    target_sources(whoholds_private_heap PRIVATE windows/gnu/thread_locals.cc)
  endif()
else()
  # Before glibc 2.34 these are libraries of their own.
  target_link_libraries(whoholds_platform PUBLIC dl pthread)
endif()
