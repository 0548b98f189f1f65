// An allocator to plug into torch, which can give its memory back and keep the addresses, as vLLM's
// does when it sleeps. It needs no CUDA header: only the driver's functions, found at run time.

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

enum { kMostSegments = 64, kGranule = 2 << 20 };

static struct Segment {
  uint64_t address, size, handle;
} segments[kMostSegments];

static int Call(const char* name, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name);
  return ((int (*)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t))function)(a, b, c, d, 0);
}

static void Map(struct Segment* segment) {
  const int properties[8] = {1, 0, 1, 0};  // Pinned, with no handle to share, on device 0.
  const int access[3] = {1, 0, 3};         // Device 0 may read and write.
  Call("cuMemCreate", (uint64_t)&segment->handle, segment->size, (uint64_t)properties, 0);
  Call("cuMemMap", segment->address, segment->size, 0, segment->handle);
  Call("cuMemSetAccess", segment->address, segment->size, (uint64_t)access, 1);
}

static void Unmap(const struct Segment* segment) {
  Call("cuMemUnmap", segment->address, segment->size, 0, 0);
  Call("cuMemRelease", segment->handle, 0, 0, 0);
}

void* Allocate(size_t size) {
  for (struct Segment* each = segments; each < segments + kMostSegments; ++each) {
    if (each->address != 0) continue;
    each->size = (size + kGranule - 1) / kGranule * kGranule;
    Call("cuMemAddressReserve", (uint64_t)&each->address, each->size, 0, 0);
    Map(each);
    return (void*)each->address;
  }
  return NULL;
}

void Free(void* address) {
  for (struct Segment* each = segments; each < segments + kMostSegments; ++each) {
    if (address == NULL || each->address != (uint64_t)address) continue;
    Unmap(each);
    Call("cuMemAddressFree", each->address, each->size, 0, 0);
    each->address = 0;
  }
}

void SetAsleep(int is_asleep) {
  for (struct Segment* each = segments; each < segments + kMostSegments; ++each) {
    if (each->address != 0) is_asleep ? Unmap(each) : Map(each);
  }
}
