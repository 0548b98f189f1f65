// Reaches the driver in each of the three ways, and leaks what it allocates on the marked lines.

#include "scenarios.h"

extern "C" {
int cuInit(unsigned flags);
int cuMemAllocPitch_v2(uint64_t* out, size_t* pitch, size_t width, size_t height, unsigned element);
int cuMemFree_v2(uint64_t address);
}

int main() {
  using Allocate = int(uint64_t*, size_t);
  uint64_t address = 0;
  size_t pitch = 0;
  int status = 0;
  Allocate* resolved = nullptr;
  Allocate* looked_up = Find<Allocate>("nvcuda", "cuMemAlloc_v2");
  auto* resolve =
      Find<int(const char*, Allocate**, int, uint64_t, int*)>("nvcuda", "cuGetProcAddress_v2");
  CHECK(cuInit(0) == 0 && resolve("cuMemAlloc", &resolved, 12000, 0, &status) == 0);
  status |= cuMemAllocPitch_v2(&address, &pitch, kMiB, 16, 4);  // leaks 16 MiB
  status |= looked_up(&address, 2 * kSize);                     // leaks 32 MiB
  status |= resolved(&address, 3 * kSize);                      // leaks 48 MiB
  status |= resolved(&address, 4 * kSize);
  status |= cuMemFree_v2(address);
  SleepHolding();
  return status;
}
