// A fake of the CUDA runtime and of a little of cuBLAS, on which PyPI's torch runs unchanged,
// with its own allocators, graphs and autograd. It finds the driver as the real runtime does.
// Kernels do nothing, so only what is copied has meaningful values.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstring>
#include <string>
#include <utility>

extern "C" [[gnu::weak]] void fake_after_runtime_call();  // CUPTI's, if that is loaded.

namespace {

void* Find(const char* name, unsigned version = CUDA_VERSION) {
  static auto* resolve = reinterpret_cast<decltype(&cuGetProcAddress)>(
      dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuGetProcAddress_v2"));
  void* function = nullptr;
  // A macro of the header may have added a suffix.
  resolve(std::string(name, std::strcspn(name, "_")).c_str(), &function, static_cast<int>(version),
          0, nullptr);
  return function;
}

// The two sets of error numbers agree where it matters here.
#define RAW(name, ...)                                                   \
  [&] {                                                                  \
    static auto* function = reinterpret_cast<int (*)(...)>(Find(#name)); \
    return static_cast<cudaError_t>(function(__VA_ARGS__));              \
  }()
#define DRIVER(name, ...) Remember((Enter(), RAW(name, __VA_ARGS__)))
#define ACCEPT(name)                           \
  extern "C" int name##_fake() __asm__(#name); \
  int name##_fake() { return 0; }

thread_local int device = 0;
thread_local int entered = -1;
thread_local cudaError_t last_error = cudaSuccess;

void Enter() {
  static CUcontext contexts[2];
  if (std::exchange(entered, device) == device) return;
  RAW(cuInit, 0);
  if (contexts[device] == nullptr) RAW(cuDevicePrimaryCtxRetain, &contexts[device], device);
  RAW(cuCtxSetCurrent, contexts[device]);
}

cudaError_t Remember(cudaError_t error) {
  if (fake_after_runtime_call != nullptr) fake_after_runtime_call();
  return error == cudaSuccess ? error : last_error = error;
}

template <typename T, typename Value>
cudaError_t Give(T* out, Value value) {
  return *out = value, cudaSuccess;
}

}  // namespace

// clang-format off
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaDriverGetVersion(int* version) { return Give(version, CUDA_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return Give(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int* count) { return RAW(cuInit, 0), RAW(cuDeviceGetCount, count); }
cudaError_t cudaGetDevice(int* out) { return Give(out, device); }
cudaError_t cudaSetDevice(int to) { return device = to, Enter(), cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) { return Give(value, 1); }
cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) { return Give(can, 0); }
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* most) { return *least = 0, Give(most, -5); }
cudaError_t cudaDeviceSynchronize() { return Enter(), reinterpret_cast<cudaError_t (*)()>(Find("cuCtxSynchronize", 2000))(); }
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return DRIVER(cuMemGetInfo, free, total); }
cudaError_t cudaMalloc(void** out, size_t size) { return DRIVER(cuMemAlloc, out, size); }
cudaError_t cudaMallocManaged(void** out, size_t size, unsigned flags) { return DRIVER(cuMemAllocManaged, out, size, flags); }
cudaError_t cudaMallocPitch(void** out, size_t* pitch, size_t width, size_t height) { return DRIVER(cuMemAllocPitch, out, pitch, width, height, 4); }
cudaError_t cudaMemset(void* to, int value, size_t size) { return DRIVER(cuMemsetD8, to, value, size); }
cudaError_t cudaFree(void* address) { return DRIVER(cuMemFree, address); }
cudaError_t cudaMallocAsync(void** out, size_t size, cudaStream_t stream) { return DRIVER(cuMemAllocAsync, out, size, stream); }
cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) { return DRIVER(cuMemFreeAsync, address, stream); }
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int on) { return DRIVER(cuDeviceGetDefaultMemPool, pool, on); }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr which, void* value) { return DRIVER(cuMemPoolSetAttribute, pool, which, value); }
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr which, void* value) { return DRIVER(cuMemPoolGetAttribute, pool, which, value); }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t least) { return DRIVER(cuMemPoolTrimTo, pool, least); }
cudaError_t cudaDeviceGetGraphMemAttribute(int, cudaGraphMemAttributeType, void* value) { return Give(static_cast<size_t*>(value), 0); }
cudaError_t cudaHostAlloc(void** out, size_t size, unsigned flags) { return DRIVER(cuMemHostAlloc, out, size, flags); }
cudaError_t cudaFreeHost(void* address) { return DRIVER(cuMemFreeHost, address); }
cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind) { return DRIVER(cuMemcpy, to, from, size); }
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind, cudaStream_t stream) { return DRIVER(cuMemcpyAsync, to, from, size, stream); }
cudaError_t cudaMemcpyPeerAsync(void* to, int, const void* from, int, size_t size, cudaStream_t stream) { return DRIVER(cuMemcpyAsync, to, from, size, stream); }
cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream) { return DRIVER(cuMemsetD8Async, to, value, size, stream); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* out, unsigned flags, int) { return DRIVER(cuStreamCreate, out, flags); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return DRIVER(cuStreamSynchronize, stream); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* out, unsigned flags) { return DRIVER(cuEventCreate, out, flags); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { return DRIVER(cuEventRecord, event, stream); }
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) { return DRIVER(cuEventRecordWithFlags, event, stream, flags); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) { return DRIVER(cuStreamWaitEvent, stream, event, flags); }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) { return DRIVER(cuThreadExchangeStreamCaptureMode, mode); }
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) { return DRIVER(cuStreamBeginCapture, stream, mode); }
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) { return DRIVER(cuStreamEndCapture, stream, graph); }
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) { return cudaStreamGetCaptureInfo(stream, status); }
cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) { return DRIVER(cuGraphGetNodes, graph, nodes, count); }
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* out, cudaGraph_t graph, unsigned long long flags) { return DRIVER(cuGraphInstantiateWithFlags, out, graph, flags); }
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* out, cudaGraph_t graph, unsigned long long flags) { return cudaGraphInstantiate(out, graph, flags); }
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) { return DRIVER(cuGraphLaunch, graph, stream); }
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return DRIVER(cuGraphDestroy, graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return DRIVER(cuGraphExecDestroy, graph); }
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* count, const void*, int, size_t, unsigned) { return Give(count, 1); }
// clang-format on

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** nodes, const cudaGraphEdgeData** edges,
                                     size_t* count) {
  return DRIVER(cuStreamGetCaptureInfo, stream, status, id, graph, nodes, edges, count);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* result) {
  *function = Find(name, version);
  if (result)
    *result = *function ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* out, int) {
  *out = {.name = "Fake"};
  size_t free = 0;
  cudaMemGetInfo(&free, &out->totalGlobalMem);
  out->major = 9;
  out->warpSize = 32;
  out->multiProcessorCount = 100;
  out->maxThreadsPerBlock = 1024;
  out->maxThreadsPerMultiProcessor = 2048;
  out->sharedMemPerBlock = out->sharedMemPerBlockOptin = 48 << 10;
  for (int i = 0; i < 3; ++i) out->maxThreadsDim[i] = 1024, out->maxGridSize[i] = 65535;
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* out, const void* address) {
  *out = {};
  Enter();
  RAW(cuPointerGetAttribute, &out->type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
  return cudaSuccess;
}

extern "C" int __cudaLaunchKernel(void*, dim3 grid, dim3 block, void**, size_t,
                                  cudaStream_t stream) {
  static void* kernel = [] {
    void* module = nullptr;
    return DRIVER(cuModuleLoadData, &module, ""), module;
  }();
  return DRIVER(cuLaunchKernel, kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z, 0,
                stream, nullptr, nullptr);
}

namespace {
struct Configuration {
  dim3 grid, block;
  cudaStream_t stream;
};
thread_local Configuration pushed;
}  // namespace

extern "C" int __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t, cudaStream_t stream) {
  return pushed = {grid, block, stream}, 0;
}

extern "C" int __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared,
                                          cudaStream_t* stream) {
  return *grid = pushed.grid, *block = pushed.block, *shared = 0, *stream = pushed.stream, 0;
}

extern "C" int cublasCreate_v2(void** handle) { return *handle = new int, 0; }

extern "C" int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int,
                                              void*, int* found) {
  return *found = 1, 0;
}

ACCEPT(__cudaGetKernel)
ACCEPT(cudaLaunchKernel)
ACCEPT(cudaLaunchKernelExC)
ACCEPT(cudaEventQuery)
ACCEPT(cudaEventSynchronize)
ACCEPT(cudaEventDestroy)
ACCEPT(cudaStreamQuery)
ACCEPT(cublasSetStream_v2)
ACCEPT(cublasSetWorkspace_v2)
ACCEPT(cublasSetMathMode)
ACCEPT(cublasGetMathMode)
ACCEPT(cublasSgemm_v2)
ACCEPT(cublasSgemv_v2)
ACCEPT(cublasGemmEx)
ACCEPT(cublasLtMatmul)
