# Flags for code that runs inside the watched process. Without landing pads, the host's exceptions
# and thread cancellation pass through our frames untouched. Initial-exec thread-locals never call
# malloc.
add_library(whoholds_in_host INTERFACE)
if(MSVC)
  # 5030 is the warning about GCC's attributes, which are all hints.
  target_compile_options(whoholds_in_host INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:/EHs-c- /Zc:threadSafeInit- /Zc:preprocessor /wd5030>
    "$<$<COMPILE_LANGUAGE:CXX>:/FI${PROJECT_SOURCE_DIR}/platform/windows/msvc/builtins.h>")
else()
  target_compile_options(whoholds_in_host INTERFACE
    -fno-exceptions -fasynchronous-unwind-tables -ftls-model=initial-exec -U_FORTIFY_SOURCE
    -Wno-missing-field-initializers
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>  # Misfires inside absl::InlinedVector.
    $<$<COMPILE_LANGUAGE:CXX>:-fno-threadsafe-statics>)
endif()
if(MINGW)
  # GCC 12 takes the address of the thread's block for one in the first page, and has no use for
  # the attribute that hides a symbol. It also sees an overflow in every sum of strings.
  target_compile_options(whoholds_in_host INTERFACE
    -Wno-array-bounds -Wno-attributes -Wno-stringop-overflow)
endif()

add_library(whoholds_mimalloc STATIC
  "${PROJECT_SOURCE_DIR}/platform/${WHOHOLDS_OS}/mimalloc_build.c")
target_include_directories(whoholds_mimalloc SYSTEM
  PUBLIC "${WHOHOLDS_MIMALLOC_SOURCE_DIR}/include"
  PRIVATE "${WHOHOLDS_MIMALLOC_SOURCE_DIR}")
target_compile_definitions(whoholds_mimalloc PRIVATE NDEBUG)
target_compile_options(whoholds_mimalloc PRIVATE -w)
target_link_libraries(whoholds_mimalloc PRIVATE whoholds_in_host)
