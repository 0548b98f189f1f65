// Allocates through the CUDA runtime, leaks one block, and prints what it held at its peak.

#include <cuda_runtime_api.h>

#include <cstdio>

int main() {
  constexpr size_t kSize = size_t{16} << 20;
  void* plain = nullptr;
  void* pitched = nullptr;
  void* managed = nullptr;
  void* pooled = nullptr;
  size_t pitch = 0;
  if (cudaMalloc(&plain, kSize) || cudaMallocPitch(&pitched, &pitch, 1000, 100) ||
      cudaMallocManaged(&managed, kSize) || cudaMallocAsync(&pooled, kSize, nullptr) ||
      cudaMemset(plain, 1, kSize) || cudaMemcpy(pooled, plain, kSize, cudaMemcpyDefault) ||
      cudaFreeAsync(pooled, nullptr) || cudaFree(managed) || cudaFree(pitched)) {
    return 1;
  }
  std::printf(R"({"plain": %zu, "pitched": %zu, "managed": %zu, "pooled": %zu})", kSize,
              pitch * 100, kSize, kSize);
}
