// A fake of CUPTI's callback interface, with its one slot for a subscriber.

#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <dlfcn.h>

#include <bitset>

namespace {

CUpti_CallbackFunc callback = nullptr;
void* user_data = nullptr;
std::bitset<CUPTI_DRIVER_TRACE_CBID_SIZE> enabled;

void Trace(bool is_exit, unsigned id, const char* name, void* parameters, CUresult* result,
           CUcontext context) {
  const CUpti_CallbackData data{
      is_exit ? CUPTI_API_EXIT : CUPTI_API_ENTER, name, parameters, result, nullptr, context};
  if (callback != nullptr && enabled[id])
    callback(user_data, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

}  // namespace

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc function,
                           void* data) {
  if (callback != nullptr) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  reinterpret_cast<void (*)(decltype(&Trace))>(dlsym(driver, "fake_set_tracer"))(Trace);
  callback = function;
  user_data = data;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&callback);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*handle*/) {
  callback = nullptr;
  enabled.reset();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle /*handle*/,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (id >= enabled.size()) return CUPTI_ERROR_INVALID_PARAMETER;
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) enabled[id] = enable != 0;
  return CUPTI_SUCCESS;
}
