#include "hooks/torch/events.h"

#include "hooks/torch/self_check.h"
#include "hooks/torch/tensor.h"
#include "tracker/device/devices.h"
#include "tracker/session.h"

namespace whoholds::hooks::torch {
namespace {

using tracker::Observe;
using tracker::Tracker;

constexpr uint64_t kLargestElement = 16;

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
        if (t.options().cuda != recording::CudaMode::kOff) event(t.devices());
      },
      platform::Signals::kLeftAlone);
}

}  // namespace

void OnUsage(void* block, int64_t change, Device device) {
  if (device.type == 0 && change > 0 && tracker::IsLarge(change)) {
    Observe([&](Tracker& t) { t.OnStorageMapped(reinterpret_cast<uint64_t>(block)); });
  }
  ObserveDevice(device, [&](tracker::Devices& devices) {
    if (change > 0) devices.ledger().OnTensor(Range::At(block, change), device.index);
    if (change < 0) devices.ledger().OnTensorFreed(reinterpret_cast<uint64_t>(block));
  });
}

void OnRefusal(int64_t size, Device device) {
  ObserveDevice(device,
                [&](tracker::Devices& devices) { devices.OnTorchRefused(device.index, size); });
}

void AfterCopy(const Handle& destination, const Handle& source) {
  if (CalibrationState() == Calibration::kPending) Learn(destination);
  if (CalibrationState() == Calibration::kDone &&
      tracker::IsLarge(ElementCount(destination.impl) * kLargestElement)) {
    Copied(destination, source);
  }
}

void OnUnpack(const Handle& saved) {
  if (CalibrationState() == Calibration::kDone && saved.impl != nullptr) {
    if (const auto tensor = ReadTensor(saved.impl);
        tensor && (!tensor->on_host || tracker::IsLarge(tensor->storage_size))) {
      Observe([&](Tracker& t) { t.OnUsedByBackward(tensor->address); });
    }
  }
}

}  // namespace whoholds::hooks::torch
