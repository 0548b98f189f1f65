# Toolchain file: builds for glibc 2.28 with conda-forge's compilers, which scripts/manylinux.sh
# installs. The variable WHOHOLDS_PROCESSOR says for which processor: x86_64 or aarch64.

set(WHOHOLDS_PROCESSOR "$ENV{WHOHOLDS_PROCESSOR}" CACHE STRING "The processor to build for")
set(WHOHOLDS_MANYLINUX_DIR "$ENV{WHOHOLDS_MANYLINUX_DIR}" CACHE PATH "Where the tools are")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES WHOHOLDS_PROCESSOR WHOHOLDS_MANYLINUX_DIR)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${WHOHOLDS_PROCESSOR})
set(tools "${WHOHOLDS_MANYLINUX_DIR}/${WHOHOLDS_PROCESSOR}/bin/${WHOHOLDS_PROCESSOR}-conda-linux-gnu")
set(CMAKE_C_COMPILER "${tools}-gcc")
set(CMAKE_CXX_COMPILER "${tools}-g++")

# Only those libraries, and none of the build machine's.
set(CMAKE_INCLUDE_PATH "${WHOHOLDS_MANYLINUX_DIR}/libraries/include")
set(CMAKE_LIBRARY_PATH "${WHOHOLDS_MANYLINUX_DIR}/${WHOHOLDS_PROCESSOR}/archives")
set(CMAKE_IGNORE_PREFIX_PATH / /usr /usr/local)

# Otherwise GCC has its say on every function whose ABI changed in some release before ours.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)
