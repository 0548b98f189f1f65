// The ledger's part for torch's tensors, and for the segments that they lie in.

#include <utility>

#include "tracker/core.h"
#include "tracker/device/device_ledger.h"
#include "tracker/device/graph_log.h"

namespace whoholds::tracker {

// For a segment whose stack did not show whose it is.
[[gnu::hot]] void DeviceLedger::GiveToTorch(Allocation& segment) {
  const Owner former = std::exchange(segment.owner, Owner::kTorchPool);
  if (former == Owner::kTorchPool) return;
  const auto size = static_cast<int64_t>(segment.request.size);
  if (segment.site != nullptr) meter_.Charge(*std::exchange(segment.site, nullptr), -size, -1);
  if (former != Owner::kTensor) meter_.Of(segment.request.device).now.torch_reserved += size;
}

void DeviceLedger::BeginSegment(Span& span, Pool pool) {
  const int device = span.allocation->request.device;
  if (span.pool != Pool::kNone || device == recording::kHost) return;
  span.pool = pool;
  span.piece = meter_.PiecesOf(device).Add({.address = span.range.begin,
                                            .size = span.range.size(),
                                            .born = core_.context.clock.Recent(),
                                            .stack = span.allocation->stack,
                                            .device = static_cast<int16_t>(device),
                                            .pool = pool});
}

void DeviceLedger::SetMapped(Range addresses, bool is_mapped) {
  for (const auto& [part, place] : core_.blocks.HeapBlocksIn(addresses)) {
    Block& block = *place.block;
    if (block.device_site == nullptr || block.device_site->kind == DeviceKind::kUnplaced) continue;
    block.unreadable = !is_mapped;
    const auto bytes = static_cast<int64_t>(Occupy(part, block.device, is_mapped));
    meter_.Charge(*block.device_site, is_mapped ? bytes : -bytes, 0);
  }
}

[[gnu::hot]] uint64_t DeviceLedger::Occupy(Range addresses, int device, bool taken) {
  recording::DeviceBytes& bytes = meter_.Of(device).now;
  uint64_t placed = 0;
  for (auto it = SpanFrom(addresses.begin);
       it != spans_.end() && it->second.range.begin < addresses.end; ++it) {
    Span& span = it->second;
    if (taken) GiveToTorch(*span.allocation);
    const uint64_t part = span.range.Clip(addresses).size();
    const uint64_t before = span.in_tensors;
    bytes.split_up -= span.SplitUp();
    span.in_tensors = taken ? before + part : SaturatingSub(before, part);
    bytes.split_up += span.SplitUp();
    placed += taken ? part : before - span.in_tensors;
  }
  return placed;
}

void DeviceLedger::OnPoolReserved(int device, uint64_t reserved) {
  meter_.SetTorchReserved(device, DeviceKind::kPooled, reserved);
  meter_.AfterRise(device, core_.stacks.Last());
}

void DeviceLedger::OnTensor(Range addresses, int device, bool is_plugged) {
  Span* span = SpanAt(addresses.begin);
  // The asynchronous back end's tensors are the driver's allocations, and are known already.
  if (span != nullptr && span->allocation->owner == Owner::kTensor) return;
  core_.routine.Enter(addresses);
  core_.ClearWay(addresses, false);
  if (span != nullptr) BeginSegment(*span, is_plugged ? Pool::kPluggable : Pool::kCache);
  Block& block = core_.Add(BlockOf(addresses, core_.CaptureStack(), device, Allocator::kTorch));
  const Entries entries = AddEntries(PieceOf(block, span != nullptr ? span->pool : Pool::kNone));
  block.device_site = entries.site;
  block.piece = entries.piece;
  graphs_.OnTensor(block);
}

[[gnu::hot]] std::optional<recording::Pool> DeviceLedger::PlainPoolAt(Range addresses, int device) {
  const Span* span = SpanAt(addresses.begin);
  if (span == nullptr || (span->pool != Pool::kCache && span->pool != Pool::kExpandable) ||
      !partly_seen_.empty() || graphs_.open_captures() > 0 ||
      !meter_.IsQuietFor(device, addresses.size()) ||
      !core_.blocks.HeapBlocksIn(addresses).empty()) {
    return std::nullopt;
  }
  return span->pool;
}

[[gnu::hot]] DeviceLedger::Entries DeviceLedger::AddEntries(const recording::PieceRecord& tensor) {
  const int device = tensor.device;
  const uint64_t placed = Occupy(Range::Of(tensor.address, tensor.size), device, true);
  const Entries entries{
      .site = &meter_.SiteOf(tensor.stack, device, Owner::kTensor,
                             placed > 0 ? DeviceKind::kPlain : DeviceKind::kUnplaced),
      .piece = meter_.PiecesOf(device).Add(tensor)};
  meter_.Charge(*entries.site, static_cast<int64_t>(placed > 0 ? placed : tensor.size), 1);
  if (placed == 0) {
    partly_seen_.insert(device);
    meter_.Count(device, DeviceKind::kUnplaced, static_cast<int64_t>(tensor.size), Owner::kTensor);
  }
  meter_.AfterRise(device, tensor.stack);
  return entries;
}

[[gnu::hot]] void DeviceLedger::RemoveEntries(Range addresses, Entries entries) {
  const int device = entries.site->device;
  if (entries.piece != 0) meter_.PiecesOf(device).End(entries.piece);
  const bool is_placed = entries.site->kind != DeviceKind::kUnplaced;
  const auto bytes =
      static_cast<int64_t>(is_placed ? Occupy(addresses, device, false) : addresses.size());
  meter_.Charge(*entries.site, -bytes, -1);
  if (!is_placed) meter_.Count(device, DeviceKind::kUnplaced, -bytes, Owner::kTensor);
}

void DeviceLedger::OnTensorFreed(uint64_t address) {
  core_.routine.Enter(Range::Of(address, 1));
  Block* block = core_.blocks.HeapBlockAt(address);
  if (block != nullptr && block->device_site != nullptr)
    core_.Release(*block, block->Whole(), Core::Exit::kSeen);
}

void DeviceLedger::OnTorchTotals(int device, uint64_t allocated, uint64_t reserved) {
  if (partly_seen_.empty() || !partly_seen_.contains(device)) return;
  DeviceSiteRecord& unseen = meter_.SiteOf({}, device, Owner::kTensor, DeviceKind::kUnplaced);
  const uint64_t seen = meter_.Of(device).now.in_tensors - unseen.live.bytes;
  if (const auto change =
          static_cast<int64_t>(SaturatingSub(allocated, seen) - unseen.live.bytes)) {
    meter_.Charge(unseen, change, 0);
    meter_.Count(device, DeviceKind::kUnplaced, change, Owner::kTensor);
  }
  // The driver says better what its own pool keeps.
  if (!IsPoolTorchs(device)) meter_.SetTorchReserved(device, DeviceKind::kUnplaced, reserved);
  meter_.AfterRise(device, core_.stacks.Last());
}

// Torch gives its cache back with no report, so its size is unknown until the next tensor.
void DeviceLedger::OnUnknownFreed(uint64_t address) {
  if (partly_seen_.empty()) return;
  OnTensorFreed(address);
  for (const int device : partly_seen_) {
    if (!IsPoolTorchs(device)) meter_.ForgetUnseenCache(device);
  }
}

void DeviceLedger::OnUsedByBackward(const Block& block) {
  DeviceSiteRecord* site = block.device_site;
  if (const Span* span = site == nullptr ? SpanAt(block.address) : nullptr)
    site = span->allocation->site;
  if (site != nullptr) ++site->read_by_backward;
}

void DeviceLedger::OnBlockRemoved(const Block& block) {
  if (block.device_site != nullptr) {
    RemoveEntries(block.AddressesOf(block.Whole()), {block.device_site, block.piece});
  } else if (block.piece != 0) {
    meter_.PiecesOf(block.device).End(block.piece);
  }
}

void DeviceLedger::OnPinnedTensor(uint64_t address, uint64_t storage, bool is_destination) {
  Span* span = SpanAt(address);
  if (span == nullptr || span->range.begin != address || span->storage != 0) return;
  Block* block = core_.blocks.Find(span->block);
  if (block == nullptr) return;
  // The line that fills a buffer from the cache is most likely the one that took it out.
  if (span->was_returned && is_destination) {
    core_.Release(*block, block->Whole(), Core::Exit::kMissed);
    block = &core_.Add(
        BlockOf(span->range, core_.CaptureStack(), recording::kHost, Allocator::kDriver));
    span->block = block->id;
  }
  block->device_site =
      &meter_.SiteOf(block->stack, recording::kHost, Owner::kTensor, DeviceKind::kPinned);
  meter_.Charge(*block->device_site,
                static_cast<int64_t>(Occupy(span->range, recording::kHost, true)), 1);
  meter_.AfterRise(recording::kHost, block->stack);
  span->storage = storage;
  pinned_by_storage_[storage] = address;
  core_.filter.Add(storage);
}

void DeviceLedger::ForgetStorage(Span& span) {
  if (span.storage == 0) return;
  core_.filter.Remove(span.storage);
  pinned_by_storage_.erase(std::exchange(span.storage, 0));
}

void DeviceLedger::OnStorageFreed(uint64_t storage) {
  const auto found = pinned_by_storage_.find(storage);
  Span* span = found != pinned_by_storage_.end() ? SpanAt(found->second) : nullptr;
  if (span == nullptr) return;
  ForgetStorage(*span);
  if (Block* block = core_.blocks.Find(span->block))
    core_.Release(*block, block->Whole(), Core::Exit::kSeen);
  // The buffer stays a block, so that snapshots can find a next tenant that is in no copy.
  span->was_returned = true;
  span->block =
      core_.Add(BlockOf(span->range, span->allocation->stack, recording::kHost, Allocator::kDriver))
          .id;
}

}  // namespace whoholds::tracker
