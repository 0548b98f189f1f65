# Toolchain file: builds for 64-bit Windows with MinGW-w64, and runs what it builds under Wine.

set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)

# Debian has a compiler for each thread model, and only the POSIX one has std::thread.
find_program(CMAKE_C_COMPILER NAMES x86_64-w64-mingw32-gcc-posix x86_64-w64-mingw32-gcc REQUIRED)
find_program(CMAKE_CXX_COMPILER NAMES x86_64-w64-mingw32-g++-posix x86_64-w64-mingw32-g++ REQUIRED)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)

# With the compiler's own libraries linked in, the binaries need only the system's DLLs.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
set(CMAKE_SHARED_LINKER_FLAGS_INIT -static)

# The time of binutils 2.40 grows with the square of an object's sections. On unoptimised units its
# ar and ld take minutes, which ccache cannot save, and LLVM's take a second.
find_program(WHOHOLDS_LLVM_AR NAMES llvm-ar-19 llvm-ar)
find_program(WHOHOLDS_LLVM_RANLIB NAMES llvm-ranlib-19 llvm-ranlib)
find_program(WHOHOLDS_LLD NAMES ld.lld-19 ld.lld)
if(WHOHOLDS_LLVM_AR AND WHOHOLDS_LLVM_RANLIB AND WHOHOLDS_LLD)
  set(CMAKE_AR "${WHOHOLDS_LLVM_AR}")
  set(CMAKE_RANLIB "${WHOHOLDS_LLVM_RANLIB}")
  # The stack is as large as GNU ld makes it.
  string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT " -fno-use-linker-plugin -Wl,--stack,2097152"
         " -wrapper \"bash,${CMAKE_CURRENT_LIST_DIR}/link_with.sh,${WHOHOLDS_LLD}\"")
endif()

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH checkout)
set(CMAKE_CROSSCOMPILING_EMULATOR "${checkout}/scripts/wine")
