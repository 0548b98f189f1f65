// The fake's start and end, its resolver, devices and contexts.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "driver.h"

thread_local CUcontext current_context = nullptr;
thread_local bool per_thread_call = false;

using Tracer = void (*)(bool is_exit, unsigned id, const char* name, void* parameters,
                        CUresult* result, CUcontext context);

namespace {

struct Version {
  const char* base;
  int since;
  bool per_thread;
  const char* symbol;
};
constexpr Version kVersions[] = {
#include "versions.inc"
};

struct Lookup {
  const char* symbol;
  void** slot;
};

auto& lock = *new std::recursive_mutex;
auto& lookups = *new std::vector<Lookup>;
pid_t started_in = 0;
bool has_ended = false;
Tracer tracer = nullptr;
thread_local bool in_callback = false;
CUctx_st primaries[kDevices] = {{0}, {1}};

// Only its UUID tells which GPU a device is.
int FirstVisible() {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  return list != nullptr ? std::atoi(list) : 0;
}

CUresult Unsupported() { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult Start() {
  if (started_in != 0) return kOk;
  started_in = getpid();
  std::atexit([] { has_ended = true; });
  if (const char* path = std::getenv("CUDA_INJECTION64_PATH")) {
    void* entry = dlsym(dlopen(path, RTLD_NOW), "InitializeInjection");
    if (entry == nullptr || reinterpret_cast<int (*)()>(entry)() != 1)
      Violation("injection failed");
  }
  return kOk;
}

CUresult Resolve(const char* base, void** slot, int version, uint64_t flags) {
  static void* self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  static auto* find =
      reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.34"));
  const Version* best = nullptr;
  for (const Version& each : kVersions) {
    if (std::strcmp(each.base, base) == 0 && each.since <= version &&
        (!each.per_thread || (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0)) {
      best = &each;
    }
  }
  *slot = best != nullptr ? find(self, best->symbol) : nullptr;
  if (best == nullptr) return kOk;
  if (*slot == nullptr) *slot = reinterpret_cast<void*>(Unsupported);
  lookups.push_back({best->symbol, slot});
  return kOk;
}

CUresult ReleasePrimary(int device, bool reset) {
  if (!reset && primaries[device].retains == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (reset || --primaries[device].retains == 0) FreeAllOf(&primaries[device]);
  return kOk;
}

CUresult Destroy(CUcontext context) {
  FreeAllOf(context);
  if (current_context == context) current_context = nullptr;
  delete context;
  return kOk;
}

}  // namespace

void Violation(const char* what) {
  std::fprintf(stderr, "the fake driver: %s\n", what);
  std::abort();
}

CUresult Dispatch(CUpti_driver_api_trace_cbid id, const char* name, void* parameters,
                  const std::function<CUresult()>& body) {
  if (in_callback) Violation("the driver was called from a CUPTI callback");
  if (std::strstr(name, "GetProcAddress") != nullptr ||
      std::strstr(name, "GetVersion") != nullptr || std::strcmp(name, "cuInit") == 0) {
    return body();
  }
  if (started_in != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  CUresult result = CUDA_ERROR_DEINITIALIZED;
  const auto trace = [&](bool is_exit) {
    in_callback = true;
    if (tracer != nullptr) tracer(is_exit, id, name, parameters, &result, current_context);
    in_callback = false;
  };
  trace(false);
  if (!has_ended) {
    const std::lock_guard held(lock);
    per_thread_call = std::strstr(name, "_pt") != nullptr;
    result = body();
  }
  trace(true);
  return result;
}

extern "C" void fake_set_tracer(Tracer function) { tracer = function; }

// What a look-up stored, and the symbol that it meant. Null past the last.
extern "C" const char* fake_lookup(size_t index, void** stored) {
  if (index >= lookups.size()) return nullptr;
  *stored = *lookups[index].slot;
  return lookups[index].symbol;
}

API(cuInit, { return Start(); })
API(cuDriverGetVersion, { return *p.driverVersion = CUDA_VERSION, kOk; })
API(cuGetProcAddress, { return Resolve(p.symbol, p.pfn, p.cudaVersion, p.flags); })
API(cuGetProcAddress_v2, {
  Resolve(p.symbol, p.pfn, p.cudaVersion, p.flags);
  if (p.symbolStatus != nullptr) {
    *p.symbolStatus = *p.pfn ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
  return kOk;
})
API(cuGetErrorString, { return *p.pStr = "an error of the fake driver", kOk; })

API(cuDeviceGet, { return *p.device = p.ordinal, p.ordinal < kDevices ? kOk : kInvalid; })
API(cuDeviceGetCount, { return *p.count = kDevices, kOk; })
API(cuDeviceGetName, { return std::snprintf(p.name, p.len, "Fake"), kOk; })
API(cuDeviceGetUuid_v2,
    { return std::memset(p.uuid, 0xa0 + FirstVisible() + p.dev, sizeof *p.uuid), kOk; })
API(cuDeviceGetAttribute, {
  *p.pi = p.attrib == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED ||
          (p.attrib == CU_DEVICE_ATTRIBUTE_INTEGRATED &&
           std::getenv("FAKE_CUDA_INTEGRATED") != nullptr);
  return kOk;
})

API(cuDevicePrimaryCtxRetain, { return ++(*p.pctx = &primaries[p.dev])->retains, kOk; })
API(cuDevicePrimaryCtxRelease, { return ReleasePrimary(p.dev, false); })
API(cuDevicePrimaryCtxRelease_v2, { return ReleasePrimary(p.dev, false); })
API(cuDevicePrimaryCtxReset, { return ReleasePrimary(p.dev, true); })
API(cuDevicePrimaryCtxReset_v2, { return ReleasePrimary(p.dev, true); })
API(cuDevicePrimaryCtxGetState,
    { return *p.flags = 0, *p.active = primaries[p.dev].retains > 0, kOk; })
API(cuCtxCreate_v2, { return current_context = *p.pctx = new CUctx_st{p.dev}, kOk; })
API(cuCtxDestroy, { return Destroy(p.ctx); })
API(cuCtxDestroy_v2, { return Destroy(p.ctx); })
API(cuCtxSetCurrent, { return current_context = p.ctx, kOk; })
API(cuCtxGetCurrent, { return *p.pctx = current_context, kOk; })
API(cuCtxGetDevice, {
  return current_context ? (*p.device = current_context->device, kOk) : CUDA_ERROR_INVALID_CONTEXT;
})
