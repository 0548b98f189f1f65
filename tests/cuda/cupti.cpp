// A fake of CUPTI: its callbacks, with their one slot for a subscriber, and a count of the kernels
// that a profiler would have got.

#include <cupti.h>
#include <dlfcn.h>

#include <atomic>
#include <bitset>

namespace {

CUpti_CallbackFunc callback = nullptr;
void* user_data = nullptr;
std::bitset<CUPTI_DRIVER_TRACE_CBID_SIZE> enabled;
std::atomic<bool> traces_runtime = false;
std::atomic<bool> records_kernels = false;
std::atomic<int> kernels = 0;
std::atomic<int> flushes_before_teardown = 0;

void Trace(bool is_exit, unsigned id, const char* name, void* parameters, CUresult* result,
           CUcontext context) {
  thread_local uint64_t correlation = 0;
  const CUpti_CallbackData data{is_exit ? CUPTI_API_EXIT : CUPTI_API_ENTER,
                                name,
                                parameters,
                                result,
                                nullptr,
                                context,
                                1,
                                &correlation};
  if (callback != nullptr && enabled[id])
    callback(user_data, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  if (is_exit && id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel && records_kernels) ++kernels;
}

void TraceDriver() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  reinterpret_cast<void (*)(decltype(&Trace))>(dlsym(driver, "fake_set_tracer"))(Trace);
}

}  // namespace

extern "C" int fake_recorded_kernels() { return kernels; }

// A profiler that wants to tear CUPTI down waits for the end of any call of the runtime.
extern "C" bool fake_awaits_runtime_call() { return traces_runtime && flushes_before_teardown > 0; }
extern "C" void fake_after_runtime_call() {
  const CUpti_CallbackData data{CUPTI_API_EXIT};
  if (callback != nullptr && traces_runtime)
    callback(user_data, CUPTI_CB_DOMAIN_RUNTIME_API, 0, &data);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc function,
                           void* data) {
  if (callback != nullptr) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  TraceDriver();
  callback = function;
  user_data = data;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&callback);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*handle*/) {
  callback = nullptr;
  enabled.reset();
  traces_runtime = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle /*handle*/,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (id >= enabled.size()) return CUPTI_ERROR_INVALID_PARAMETER;
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) enabled[id] = enable != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle /*handle*/,
                              CUpti_CallbackDomain domain) {
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API)
    traces_runtime = enable != 0, flushes_before_teardown = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  TraceDriver();
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) records_kernels = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) records_kernels = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t /*flags*/) {
  return ++flushes_before_teardown, CUPTI_SUCCESS;
}

// As NVIDIA's manual has it, all that was set up is gone afterwards.
CUptiResult cuptiFinalize() { return records_kernels = false, cuptiUnsubscribe(nullptr); }

#define ACCEPT(name)                           \
  extern "C" int name##_fake() __asm__(#name); \
  int name##_fake() { return 0; }
ACCEPT(cuptiActivityEnableCudaEventDeviceTimestamps)
ACCEPT(cuptiActivityEnableDriverApi)
ACCEPT(cuptiActivityEnableRuntimeApi)
ACCEPT(cuptiActivityPopExternalCorrelationId)
ACCEPT(cuptiActivityPushExternalCorrelationId)
ACCEPT(cuptiActivityRegisterCallbacks)
ACCEPT(cuptiActivityRegisterTimestampCallback)
ACCEPT(cuptiActivitySetAttribute)
ACCEPT(cuptiGetVersion)
