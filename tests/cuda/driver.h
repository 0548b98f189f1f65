// A fake of the CUDA driver, over host memory. Types, callback ids and parameter structures all
// come from NVIDIA's headers. It aborts on what a tool must never do.
#pragma once

#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <cupti_driver_cbid.h>
#include <generated_cuda_meta.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

inline constexpr int kDevices = 2;
inline constexpr CUresult kOk = CUDA_SUCCESS;
inline constexpr CUresult kInvalid = CUDA_ERROR_INVALID_VALUE;

struct CUctx_st {
  int device = 0;
  int retains = 0;
};

struct CUstream_st {
  CUcontext context = nullptr;
};

struct CUfunc_st {
  std::vector<size_t> parameter_sizes;
};

struct CUgraphNode_st {
  CUgraphNodeType type{};
  CUDA_MEMCPY3D copy{};
  CUDA_MEMSET_NODE_PARAMS fill{};
  CUDA_KERNEL_NODE_PARAMS_v2 kernel{};
  std::vector<std::string> arguments;
  std::vector<void*> argument_addresses;
  CUdeviceptr address = 0;
  size_t size = 0;
  CUgraph body = nullptr;  // Its condition never holds.
  std::vector<CUdeviceptr> batch_to, batch_from;
  std::vector<size_t> batch_sizes;
};

struct CUgraph_st {
  std::vector<std::shared_ptr<CUgraphNode_st>> nodes;
};

struct CUarray_st {
  CUdeviceptr bytes = 0;
  size_t element = 0, pitch = 0, height = 0;
};

extern thread_local CUcontext current_context;
extern thread_local bool per_thread_call;

[[noreturn]] void Violation(const char* what);

// Device addresses cannot be read by the host. This gives the bytes behind one.
char* Bytes(CUdeviceptr address);
bool IsLive(CUdeviceptr address, size_t size);
bool IsPinned(const void* address);
CUresult Allocate(CUdeviceptr* address, size_t size, CUcontext owner, int device);
CUresult Free(CUdeviceptr address);
CUdeviceptr Reserve(size_t size);
void Commit(CUdeviceptr address, size_t size);
void FreeAllOf(CUcontext context);

// Adds the node to the stream's capture, or runs it.
CUresult Submit(CUstream stream, CUgraphNode_st node);
CUresult RunCopy(const CUDA_MEMCPY3D& copy);
CUresult RunFill(const CUDA_MEMSET_NODE_PARAMS& fill);
bool IsCapturing(CUstream stream);
CUcontext ContextOf(CUstream stream);
// For a call that a global capture forbids.
CUresult CheckUnsafe();

CUresult Dispatch(CUpti_driver_api_trace_cbid id, const char* name, void* parameters,
                  const std::function<CUresult()>& body);

template <typename Function>
struct Traced;
template <typename... Arguments>
struct Traced<CUresult(Arguments...)> {
  template <CUpti_driver_api_trace_cbid kId, const char* kName, typename Parameters, typename Body>
  static CUresult Call(Arguments... arguments) {
    Parameters parameters{arguments...};
    return Dispatch(kId, kName, &parameters, [&] { return Body()(parameters); });
  }
};

// Exports the function, with a body that is given its parameters as `p`.
#define API(name, ...)                                                                           \
  namespace {                                                                                    \
  constexpr char name##_name[] = #name;                                                          \
  constexpr auto name##_body = []([[maybe_unused]] auto& p) -> CUresult __VA_ARGS__;             \
  }                                                                                              \
  extern "C" [[gnu::visibility("hidden")]] decltype(&name) const name##_function =               \
      Traced<decltype(name)>::Call<CUPTI_DRIVER_TRACE_CBID_##name, name##_name, name##_params,   \
                                   decltype(name##_body)>;                                       \
  asm(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name ": jmp *" #name \
      "_function(%rip)\n.popsection");

#define SYNC(name, ...) API(name, __VA_ARGS__) API(name##_ptds, __VA_ARGS__)
#define ASYNC(name, ...) API(name, __VA_ARGS__) API(name##_ptsz, __VA_ARGS__)
