// Device memory in a shared_ptr cycle, for --native-holders. Marked as in native_holders.cpp. With
// an argument, the fault is mended.

#include <cuda.h>

#include <memory>

struct Buffer {
  CUdeviceptr address = 0;
  ~Buffer() { cuMemFree(address); }
};

struct Engine {
  Buffer workspace;
  std::shared_ptr<Engine> self;
};

int main(int argc, char** /*argv*/) {
  CUcontext context = nullptr;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 1;
  auto engine = std::make_shared<Engine>();
  if (argc == 1) engine->self = engine;
  return cuMemAlloc(&engine->workspace.address, 24 << 20);  // cycle 24
}
