#include "tracker/device/devices.h"

#include "tracker/core.h"

namespace whoholds::tracker {

Devices::Devices(Core& core)
    : core_(core),
      meter_(core),
      graphs_(core.context, core.blocks, core.logs->holders.schedule()) {}

recording::WitnessRecord& Devices::witnesses() {
  if (witnesses_ == nullptr) {
    witnesses_ = core_.context.writer.Append(recording::WitnessRecord{});
  }
  return *witnesses_;
}

StackId Devices::CaptureStack() { return core_.CaptureStack(); }

void Devices::OnContext(uint64_t context, int device) { contexts_[context] = device; }

void Devices::OnContextEnded(uint64_t context, Ticket ticket) {
  ledger_.OnContextEnded(context, ticket);
  ++era_;
  // A primary context keeps its handle, and comes back when it is next used.
  const auto device = DeviceOf(context);
  if (device && primaries_[*device].context != context) contexts_.erase(context);
}

std::optional<int> Devices::DeviceOf(uint64_t context) const {
  const auto found = contexts_.find(context);
  return found != contexts_.end() ? std::optional(found->second) : std::nullopt;
}

void Devices::OnPrimaryRetained(uint64_t context, int device) {
  OnContext(context, device);
  Primary& primary = primaries_[device];
  primary = {context, primary.retains + 1};
}

uint64_t Devices::PrimaryEndedBy(int device, bool reset) const {
  const auto found = primaries_.find(device);
  return found != primaries_.end() && (reset || found->second.retains == 1) ? found->second.context
                                                                            : 0;
}

void Devices::OnPrimaryReleased(int device) {
  uint64_t& retains = primaries_[device].retains;
  retains = SaturatingSub(retains, 1);
}

std::optional<Devices::Pool> Devices::PoolOf(uint64_t handle) const {
  const auto found = pools_.find(handle);
  return found != pools_.end() ? std::optional(found->second) : std::nullopt;
}

void Devices::OnArray(uint64_t handle, Array array, const DeviceLedger::Request& request) {
  array.address =
      std::exchange(next_array_, next_array_ + RoundUp(request.size + 1, kSmallestPage));
  arrays_[handle] = array;
  ledger_.OnAllocate(array.address, request);
}

Devices::Array Devices::ArrayOf(uint64_t handle) const {
  const auto found = arrays_.find(handle);
  return found != arrays_.end() ? found->second : Array{};
}

void Devices::ForgetArray(uint64_t handle, uint64_t address) {
  if (ArrayOf(handle).address == address) arrays_.erase(handle);
}

void Devices::OnGraphLaunched(uint64_t executable, int device) {
  graphs_.OnLaunched(executable, [&] { return CaptureStack(); });
  const GraphEffects* effects = graphs_.EffectsOf(executable);
  if (effects == nullptr) return;
  for (const Range range : effects->allocations) {
    ledger_.OnAllocate(range.begin, {DeviceKind::kGraph, device, range.size()});
  }
  for (const auto& [to, from] : effects->copies)
    core_.AddCopy(core_.blocks.Locate(to.begin), core_.blocks.Locate(from), to.size());
  for (const uint64_t address : effects->frees) {
    ledger_.OnFree({address, address}, ledger_.BeforeFree({address, address}));
  }
}

void Devices::OnTorchRefused(int device, uint64_t size, recording::Room room) {
  meter_.OnFailure(CaptureStack(), device, size, room);
}

void Devices::OnEnd() {
  graphs_.OnEnd();
  // What is still on a GPU after an interpreter's teardown says nothing: torch leaves much there.
  if (!core_.context.writer.header().teardown.IsSet()) meter_.AddToCourses();
}

bool Devices::ReadDevice(const Block& block, std::span<const Range> pieces, char* out) {
  if (read_ == nullptr || block.unreadable || graphs_.open_captures() > 0) return false;
  const Primary& primary = primaries_[block.device];
  uint64_t context = primary.retains > 0 ? primary.context : 0;
  for (const auto& [each, device] : contexts_) {
    if (context == 0 && device == block.device && each != primary.context) context = each;
  }
  return context != 0 && read_(block.device, context, era_, pieces, out);
}

void Devices::OnBlockRemoved(const Block& block) {
  ledger_.OnBlockRemoved(block);
  graphs_.OnBlockRemoved(block, [&] { return CaptureStack(); });
}

}  // namespace whoholds::tracker
