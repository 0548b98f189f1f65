// A fake of nvml.dll: one GPU of 8 GiB with 1 GiB in use.

#include <stdint.h>
#include <string.h>

int nvmlInit_v2(void) { return 0; }

int nvmlDeviceGetCount_v2(uint32_t* count) {
  *count = 1;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(uint32_t index, void** device) {
  *device = device;
  return index != 0;
}

int nvmlDeviceGetUUID(void* device, char* uuid, uint32_t size) {
  strncpy(uuid, "GPU-1", size);
  return 0;
}

int nvmlDeviceGetMemoryInfo(void* device, uint64_t total_free_used[3]) {
  const uint64_t figures[3] = {8ULL << 30, 7ULL << 30, 1ULL << 30};
  memcpy(total_free_used, figures, sizeof figures);
  return 0;
}
