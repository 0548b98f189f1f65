#include "hooks/torch/events.h"

#include "hooks/cuda/driver.h"
#include "hooks/torch/self_check.h"
#include "hooks/torch/tensor.h"
#include "platform/modules.h"
#include "recording/known_libraries.h"
#include "tracker/device/devices.h"
#include "tracker/session.h"

namespace whoholds::hooks::torch {
namespace {

using tracker::Observe;
using tracker::ObserveRoutine;
using tracker::Routine;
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

// Only the storage that has a buffer from the cache frees it by a function of torch's CUDA library.
// Any other borrows it.
void NoticeIfPinned(Tracker& t, const Tensor& tensor, bool is_destination) {
  const tracker::Block* block =
      tensor.on_host ? t.blocks().HeapBlockAt(tensor.storage_address) : nullptr;
  if (block == nullptr || block->allocator != recording::Allocator::kDriver) return;
  const DataPointer data(static_cast<const uint64_t*>(tensor.storage) + TensorOffsets().data);
  if (std::ranges::any_of(data.deleter_and_context(), [](uint64_t word) {
        const auto module = platform::ModuleAt(word);
        return module && known::LibraryIs(module->name, known::kTorchPinnedCache);
      })) {
    t.devices().ledger().OnPinnedTensor(tensor.storage_address,
                                        reinterpret_cast<uint64_t>(tensor.storage), is_destination);
  }
}

[[gnu::noinline]] void Copied(const Handle& destination, const Handle& source) {
  const auto to = ReadTensor(destination.impl);
  if (!to || !tracker::IsLarge(to->elements * SizeOf(to->type))) return;
  const auto from = ReadTensor(source.impl);
  if (!from) return;
  const auto shortcut = [&](Routine& r) { return from->on_host && r.CopyInto(to->address); };
  ObserveRoutine(shortcut, [&](Tracker& t) {
    // During a capture, it has only been recorded.
    if ((!to->on_host || !from->on_host) && t.devices().graphs().open_captures() > 0) return;
    NoticeIfPinned(t, *from, false);
    NoticeIfPinned(t, *to, true);
    if (auto layout = LayoutOf(*to, *from)) {
      t.OnTensorCopy(to->address, from->address, *std::move(layout),
                     tracker::Shape(to->sizes, to->sizes + to->dimensions));
    }
  });
}

// Torch holds its allocator's lock meanwhile.
void ObserveDevice(
    Device device, absl::FunctionRef<void(tracker::Devices&)> event,
    absl::FunctionRef<bool(Routine&)> shortcut = [](Routine&) { return false; }) {
  if (device.type != Device::kCuda || device.index < 0) return;
  ObserveRoutine(
      shortcut,
      [&](Tracker& t) {
        if (t.options().cuda != recording::CudaMode::kOff) event(t.devices());
      },
      platform::Signals::kLeftAlone);
}

}  // namespace

[[gnu::hot]] void OnUsage(void* block, int64_t change, uint64_t allocated, uint64_t reserved,
                          Device device) {
  if (device.type == 0 && change > 0 && tracker::IsLarge(change)) {
    Observe([&](Tracker& t) { t.OnStorageMapped(reinterpret_cast<uint64_t>(block)); });
  }
  const auto address = reinterpret_cast<uint64_t>(block);
  const auto event = [&](tracker::Devices& devices) {
    if (change > 0) devices.ledger().OnTensor(Range::Of(address, change), device.index);
    if (change < 0) devices.ledger().OnTensorFreed(address);
    devices.ledger().OnTorchTotals(device.index, allocated, reserved);
  };
  ObserveDevice(device, event, [&](Routine& r) {
    return change > 0 ? r.AllocateOnDevice(Range::Of(address, change), device.index)
                      : change < 0 && r.Free(address);
  });
}

void OnPluggedTensor(const uint64_t* data_pointer, uint64_t size) {
  const DataPointer data(data_pointer);
  // Some versions of torch free through a context of their own, which passes no hook.
  if (size == 0 || !data.IsOwned()) return;
  ObserveDevice(data.device(), [&](tracker::Devices& devices) {
    devices.ledger().OnTensor(Range::Of(data.address(), size), data.device().index, true);
  });
}

void OnPluggedFree(void* block) {
  ObserveDevice({Device::kCuda, 0}, [&](tracker::Devices& devices) {
    devices.ledger().OnTensorFreed(reinterpret_cast<uint64_t>(block));
  });
}

void OnRefusal(int64_t size, uint64_t allocated, uint64_t reserved, Device device) {
  if (device.type != Device::kCuda || !tracker::IsWatching()) return;
  const recording::Room room = cuda::AskForRoom();
  ObserveDevice(device, [&](tracker::Devices& devices) {
    devices.ledger().OnTorchTotals(device.index, allocated, reserved);
    devices.OnTorchRefused(device.index, size, room);
  });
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
      ObserveRoutine([&](Routine& r) { return r.UseInBackward(tensor->address); },
                     [&](Tracker& t) { t.OnUsedByBackward(tensor->address); });
    }
  }
}

}  // namespace whoholds::hooks::torch
