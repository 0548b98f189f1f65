// LibTorch's storages and copies, through the symbols that every version from 2.3 on exports.

#include <atomic>

#include "hooks/hook.h"
#include "hooks/torch/self_check.h"
#include "hooks/torch/tensor.h"
#include "platform/modules.h"
#include "tracker/devices.h"

namespace whoholds::hooks::torch {
namespace {

using tracker::Observe;
using tracker::Tracker;

constexpr char kFreeSymbol[] = "_ZN3c108free_cpuEPv";
constexpr char kReportSymbol[] = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
constexpr char kRefusalSymbol[] = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";
constexpr char kBackwardSymbol[] =
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_"
    "EEbbbS7_";
constexpr char kNewerBackwardSymbol[] =
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_"
    "EEbbbS7_b";
constexpr uint64_t kLargestElement = 16;

struct Handle {  // at::Tensor
  const void* impl;
};

struct Device {
  static constexpr int8_t kCuda = 1;

  int8_t type;
  int8_t index;
};

// Python loads torch privately, where RTLD_NEXT does not look. Whoever calls the hook was linked
// against the real function, so it is there.
template <const char* kSymbol, typename Signature>
Signature* Real() {
  static constinit std::atomic<void*> address{nullptr};
  void* known = address.load(std::memory_order_relaxed);
  if (known == nullptr) address.store(known = platform::FindNextExport(kSymbol));
  return reinterpret_cast<Signature*>(known);
}

// The source is broadcast to the destination's shape.
std::optional<tracker::Layout> LayoutOf(const Tensor& to, const Tensor& from) {
  if (from.dimensions > to.dimensions) return std::nullopt;
  tracker::Layout layout{from.type, to.type, {}};
  const uint64_t missing = to.dimensions - from.dimensions;
  for (uint64_t i = 0; i < to.dimensions; ++i) {
    const bool repeats = i < missing || from.sizes[i - missing] != to.sizes[i];
    layout.dimensions.push_back(
        {to.sizes[i], repeats ? 0 : from.strides[i - missing], to.strides[i]});
  }
  return layout;
}

[[gnu::noinline]] void Learn(const Handle& tensor) {
  Observe([&](Tracker& t) {
    Calibrate(tensor.impl);
    if (CalibrationState() == Calibration::kFailed)
      ReportProblem(t, "its tensors have an unknown layout");
  });
}

[[gnu::noinline]] void Copied(const Handle& destination, const Handle& source) {
  const auto to = ReadTensor(destination.impl);
  if (!to || !tracker::IsLarge(to->elements * SizeOf(to->type))) return;
  const auto from = ReadTensor(source.impl);
  if (!from) return;
  Observe([&](Tracker& t) {
    // During a capture, it has only been recorded.
    if ((!to->on_host || !from->on_host) && t.devices().graphs().open_captures() > 0) return;
    if (auto layout = LayoutOf(*to, *from)) {
      t.OnTensorCopy(to->address, from->address, *std::move(layout),
                     tracker::Shape(to->sizes, to->sizes + to->dimensions));
    }
  });
}

// Torch holds its allocator's lock meanwhile.
void ObserveDevice(Device device, absl::FunctionRef<void(tracker::Devices&)> event) {
  if (device.type != Device::kCuda || device.index < 0) return;
  Observe(
      [&](Tracker& t) {
        if (t.context().options.cuda != recording::CudaMode::kOff) event(t.devices());
      },
      platform::Signals::kLeftAlone);
}

// The result is returned through `result`, and `node` is passed by address.
template <const char* kSymbol>
void* Unpack(void* result, const Handle* saved, void* node) {
  if (CalibrationState() == Calibration::kDone && saved->impl != nullptr) {
    if (const auto tensor = ReadTensor(saved->impl);
        tensor && (!tensor->on_host || tracker::IsLarge(tensor->storage_size))) {
      Observe([&](Tracker& t) { t.holders().OnUsedByBackward(tensor->address); });
    }
  }
  return Real<kSymbol, decltype(Unpack<kSymbol>)>()(result, saved, node);
}

template <const char* kSymbol, typename... Words>
void* Backward(Words... words) {
  Observe([](Tracker& t) { t.holders().OnBackward(); });
  return Real<kSymbol, void*(Words...)>()(words...);
}

}  // namespace

WHOHOLDS_HOOK("_ZN3c109alloc_cpuEm", void*, AllocCpu, (size_t size)) {
  const auto allocate = [=] { return Real<kAllocateSymbol, void*(size_t)>()(size); };
  return tracker::IsLarge(size) ? AllocateAs(recording::Allocator::kTorch, size, allocate)
                                : allocate();
}

WHOHOLDS_HOOK("_ZN3c108free_cpuEPv", void, FreeCpu, (void* block)) {
  if (MayBeFollowed(block)) Freeing(block);
  Real<kFreeSymbol, void(void*)>()(block);
}

// Torch calls this for mapped, shared and device storages whether or not its profiler is on.
WHOHOLDS_HOOK("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", void, ReportMemoryUsage,
              (void* block, int64_t change, size_t allocated, size_t reserved, Device device)) {
  if (device.type == 0 && change > 0 && tracker::IsLarge(change)) {
    Observe([&](Tracker& t) { t.OnStorageMapped(reinterpret_cast<uint64_t>(block)); });
  }
  ObserveDevice(device, [&](tracker::Devices& devices) {
    if (change > 0) devices.ledger().OnTensor(Range::At(block, change), device.index);
    if (change < 0) devices.ledger().OnTensorFreed(reinterpret_cast<uint64_t>(block));
  });
  Real<kReportSymbol, decltype(ReportMemoryUsage)>()(block, change, allocated, reserved, device);
}

WHOHOLDS_HOOK("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", void, ReportOutOfMemory,
              (int64_t size, size_t allocated, size_t reserved, Device device)) {
  ObserveDevice(device,
                [&](tracker::Devices& devices) { devices.OnTorchRefused(device.index, size); });
  Real<kRefusalSymbol, decltype(ReportOutOfMemory)>()(size, allocated, reserved, device);
}

WHOHOLDS_HOOK("_ZN2at6native5copy_ERNS_6TensorERKS1_b", Handle&, Copy,
              (Handle & destination, const Handle& source, bool non_blocking)) {
  Handle& result = Real<kCopySymbol, decltype(Copy)>()(destination, source, non_blocking);
  if (CalibrationState() == Calibration::kPending) Learn(destination);
  if (CalibrationState() == Calibration::kDone &&
      tracker::IsLarge(ElementCount(destination.impl) * kLargestElement)) {
    Copied(destination, source);
  }
  return result;
}

WHOHOLDS_HOOK("_ZNK5torch8autograd13SavedVariable6unpackESt10shared_ptrINS0_4NodeEE", void*,
              UnpackShared, (void* result, const Handle* saved, void* node)) {
  return Unpack<kUnpackSymbol>(result, saved, node);
}

WHOHOLDS_HOOK(
    "_ZNK5torch8autograd13SavedVariable6unpackEN3c1013intrusive_ptrINS0_4NodeENS2_"
    "6detail34intrusive_target_default_null_typeIS4_EEEE",
    void*, UnpackIntrusive, (void* result, const Handle* saved, void* node)) {
  return Unpack<kIntrusiveUnpackSymbol>(result, saved, node);
}

WHOHOLDS_HOOK(
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_"
    "EEbbbS7_",
    void*, Execute,
    (void* result, void* engine, void* roots, void* inputs, bool keep, bool create, bool accumulate,
     void* outputs)) {
  return Backward<kBackwardSymbol>(result, engine, roots, inputs, keep, create, accumulate,
                                   outputs);
}

WHOHOLDS_HOOK(
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_"
    "EEbbbS7_b",
    void*, NewerExecute,
    (void* result, void* engine, void* roots, void* inputs, bool keep, bool create, bool accumulate,
     void* outputs, bool more)) {
  return Backward<kNewerBackwardSymbol>(result, engine, roots, inputs, keep, create, accumulate,
                                        outputs, more);
}

}  // namespace whoholds::hooks::torch
