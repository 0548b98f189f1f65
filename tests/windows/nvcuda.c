/* A small fake of the CUDA driver: one device, whose addresses stand for nothing. */
#include <stdint.h>
#include <string.h>

#define API __declspec(dllexport) int

static int context;
static uint64_t next_address = (uint64_t)7 << 40;

API cuInit(unsigned flags) { return flags != 0; }

API cuCtxGetCurrent(void** out) {
  *out = &context;
  return 0;
}

API cuCtxGetDevice(int* out) { return *out = 0; }

API cuDeviceGetName(char* out, int size, int device) {
  strncpy(out, "A fake", size);
  return device;
}

static int Allocate(uint64_t* out, size_t size) {
  *out = next_address;
  next_address += size;
  return 0;
}

API cuMemAlloc_v2(uint64_t* out, size_t size) { return Allocate(out, size); }

/* Its last argument is on the stack. */
API cuMemAllocPitch_v2(uint64_t* out, size_t* pitch, size_t width, size_t height,
                       unsigned element) {
  return element == 4 ? Allocate(out, (*pitch = width) * height) : 1;
}

API cuMemFree_v2(uint64_t address) { return address == 0; }

/* Like the driver's, it answers with functions that are not exported. */
API cuGetProcAddress_v2(const char* name, void** out, int version, uint64_t flags, int* status) {
  *out = strcmp(name, "cuMemAlloc") == 0 && version >= 3020 && flags == 0 ? (void*)Allocate : NULL;
  *status = 0;
  return *out == NULL ? 500 : 0;
}
