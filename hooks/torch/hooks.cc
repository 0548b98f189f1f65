// LibTorch's storages and copies, through the symbols that every version from 2.3 on exports.

#include <array>
#include <atomic>

#include "hooks/hook.h"
#include "hooks/python/safe_points.h"
#include "hooks/torch/events.h"
#include "hooks/torch/self_check.h"
#include "platform/modules.h"

namespace whoholds::hooks::torch {

// Stands for a class that is returned through memory. The address of that is an extra first
// argument on x86-64, but has a register of its own on aarch64. The constructor has no definition,
// so a hook cannot copy one by mistake.
struct Returned {
  Returned(const Returned&);
  Returned& operator=(const Returned&) = delete;
  ~Returned() = default;

  std::array<uint64_t, 4> words;
};

namespace {

using tracker::Tracker;

constexpr char kAllocateSymbol[] = "_ZN3c109alloc_cpuEm";
constexpr char kCopySymbol[] = "_ZN2at6native5copy_ERNS_6TensorERKS1_b";

// Autograd nodes were held by shared_ptr at first, and later by intrusive_ptr.
constexpr char kUnpackSymbol[] =
    "_ZNK5torch8autograd13SavedVariable6unpackESt10shared_ptrINS0_4NodeEE";
constexpr char kIntrusiveUnpackSymbol[] =
    "_ZNK5torch8autograd13SavedVariable6unpackEN3c1013intrusive_ptrINS0_4NodeENS2_"
    "6detail34intrusive_target_default_null_typeIS4_EEEE";

constexpr char kFreeSymbol[] = "_ZN3c108free_cpuEPv";
constexpr char kReportSymbol[] = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
constexpr char kRefusalSymbol[] = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";
constexpr char kErrorSymbol[] = "_ZN5torch27get_cpp_stacktraces_enabledEv";
constexpr char kPluggedAllocateSymbol[] =
    "_ZN5torch4cuda22CUDAPluggableAllocator22CUDAPluggableAllocator8allocateEm";
constexpr char kPluggedFreeSymbol[] =
    "_ZN5torch4cuda22CUDAPluggableAllocator22CUDAPluggableAllocator10raw_deleteEPv";
constexpr char kBackwardSymbol[] =
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_"
    "EEbbbS7_";
constexpr char kNewerBackwardSymbol[] =
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_"
    "EEbbbS7_b";

// Python loads torch privately, where RTLD_NEXT does not look. Whoever calls the hook was linked
// against the real function, so it is there.
template <const char* kSymbol, typename Signature>
Signature* Real() {
  static constinit std::atomic<void*> address{nullptr};
  void* known = address.load(std::memory_order_relaxed);
  if (known == nullptr) address.store(known = platform::FindNextExport(kSymbol));
  return reinterpret_cast<Signature*>(known);
}

// `node` is passed by address.
template <const char* kSymbol>
Returned Unpack(const Handle* saved, void* node) {
  OnUnpack(*saved);
  return Real<kSymbol, decltype(Unpack<kSymbol>)>()(saved, node);
}

template <const char* kSymbol, typename... Words>
Returned Backward(Words... words) {
  tracker::ObserveRoutine([](Tracker& t) { t.OnBackward(); });
  Returned result = Real<kSymbol, Returned(Words...)>()(words...);
  tracker::ObserveRoutine([](Tracker& t) { t.AfterBackward(); });
  return result;
}

}  // namespace

void NoticeModule(tracker::Tracker& tracker, const platform::Module& module) {
  std::string_view name = module.name;
  name = name.substr(name.rfind('/') + 1);
  const auto check = [&](std::string_view library, const char* symbol, std::string_view function) {
    const bool is_library = name.starts_with(library) && name.size() > library.size() &&
                            (name[library.size()] == '.' || name[library.size()] == '-');
    if (!is_library && platform::FindExport(module, symbol) == nullptr) return;
    if (!platform::ImportsThroughLoader(module, symbol)) {
      ReportProblem(tracker, std::string(name) + " does not call " + std::string(function) +
                                 " through the loader");
    } else {
      ReportSuccess(tracker);
    }
  };
  check("libc10", kAllocateSymbol, "c10::alloc_cpu");
  check("libtorch_cpu", kCopySymbol, "at::native::copy_");
  if (platform::ImportsThroughLoader(module, kUnpackSymbol))
    SetNodePointerKind(NodePointer::kShared);
  if (platform::ImportsThroughLoader(module, kIntrusiveUnpackSymbol))
    SetNodePointerKind(NodePointer::kIntrusive);
}

WHOHOLDS_HOOK("_ZN3c109alloc_cpuEm", void*, AllocCpu, (size_t size)) {
  const auto allocate = [=] { return Real<kAllocateSymbol, void*(size_t)>()(size); };
  return tracker::IsLarge(size) ? AllocateAs(recording::Allocator::kTorch, size, allocate)
                                : allocate();
}

WHOHOLDS_HOOK("_ZN3c108free_cpuEPv", void, FreeCpu, (void* block)) {
  if (MayBeFollowed(block)) Freeing(block);
  Real<kFreeSymbol, void(void*)>()(block);
}

WHOHOLDS_HOOK("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", void, ReportMemoryUsage,
              (void* block, int64_t change, size_t allocated, size_t reserved, Device device)) {
  OnUsage(block, change, allocated, reserved, device);
  Real<kReportSymbol, decltype(ReportMemoryUsage)>()(block, change, allocated, reserved, device);
}

WHOHOLDS_HOOK("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", void, ReportOutOfMemory,
              (int64_t size, size_t allocated, size_t reserved, Device device)) {
  OnRefusal(size, allocated, reserved, device);
  Real<kRefusalSymbol, decltype(ReportOutOfMemory)>()(size, allocated, reserved, device);
}

// Torch asks this as it turns an error of its own into Python's, when every frame is still there.
WHOHOLDS_HOOK("_ZN5torch27get_cpp_stacktraces_enabledEv", bool, WantsStackTraces, ()) {
  python::BeforeError();
  return Real<kErrorSymbol, bool()>()();
}

WHOHOLDS_HOOK("_ZN5torch4cuda22CUDAPluggableAllocator22CUDAPluggableAllocator8allocateEm", Returned,
              PluggedAllocate, (void* allocator, size_t size)) {
  Returned result = Real<kPluggedAllocateSymbol, decltype(PluggedAllocate)>()(allocator, size);
  OnPluggedTensor(result.words.data(), size);
  return result;
}

WHOHOLDS_HOOK("_ZN5torch4cuda22CUDAPluggableAllocator22CUDAPluggableAllocator10raw_deleteEPv", void,
              PluggedFree, (void* allocator, void* block)) {
  OnPluggedFree(block);
  Real<kPluggedFreeSymbol, decltype(PluggedFree)>()(allocator, block);
}

WHOHOLDS_HOOK("_ZN2at6native5copy_ERNS_6TensorERKS1_b", Handle&, Copy,
              (Handle & destination, const Handle& source, bool non_blocking)) {
  Handle& result = Real<kCopySymbol, decltype(Copy)>()(destination, source, non_blocking);
  AfterCopy(destination, source);
  return result;
}

WHOHOLDS_HOOK("_ZNK5torch8autograd13SavedVariable6unpackESt10shared_ptrINS0_4NodeEE", Returned,
              UnpackShared, (const Handle* saved, void* node)) {
  return Unpack<kUnpackSymbol>(saved, node);
}

WHOHOLDS_HOOK(
    "_ZNK5torch8autograd13SavedVariable6unpackEN3c1013intrusive_ptrINS0_4NodeENS2_"
    "6detail34intrusive_target_default_null_typeIS4_EEEE",
    Returned, UnpackIntrusive, (const Handle* saved, void* node)) {
  return Unpack<kIntrusiveUnpackSymbol>(saved, node);
}

WHOHOLDS_HOOK(
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_"
    "EEbbbS7_",
    Returned, Execute,
    (void* engine, void* roots, void* inputs, bool keep, bool create, bool accumulate,
     void* outputs)) {
  return Backward<kBackwardSymbol>(engine, roots, inputs, keep, create, accumulate, outputs);
}

WHOHOLDS_HOOK(
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_"
    "EEbbbS7_b",
    Returned, NewerExecute,
    (void* engine, void* roots, void* inputs, bool keep, bool create, bool accumulate,
     void* outputs, bool more)) {
  return Backward<kNewerBackwardSymbol>(engine, roots, inputs, keep, create, accumulate, outputs,
                                        more);
}

}  // namespace whoholds::hooks::torch
