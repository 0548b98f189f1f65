# cmake -S . -B build -Dwhoholds_DIR="$(whoholds --cmake-dir)" && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(serve CXX)

find_package(whoholds 0.1 REQUIRED)

# The LibTorch in PyPI's wheel. Its own find_package(Torch) would ask for the CUDA toolkit.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python3_EXECUTABLE}" -c
          "import torch; print(torch.__path__[0], int(torch.compiled_with_cxx11_abi()), sep=';', end='')"
  OUTPUT_VARIABLE torch)
list(POP_FRONT torch torch_dir torch_abi)
find_library(C10 c10 HINTS "${torch_dir}/lib" REQUIRED)
find_library(TORCH_CPU torch_cpu HINTS "${torch_dir}/lib" REQUIRED)

add_executable(serve serve.cpp)
target_compile_features(serve PRIVATE cxx_std_20)
target_compile_options(serve PRIVATE -g)  # For the lines in findings.
target_compile_definitions(serve PRIVATE _GLIBCXX_USE_CXX11_ABI=${torch_abi})
target_include_directories(serve SYSTEM PRIVATE "${torch_dir}/include")
target_link_libraries(serve PRIVATE whoholds::allocators "${TORCH_CPU}" "${C10}")
