#include "tracker/device/device_ledger.h"

#include <cstdlib>

#include "recording/known_libraries.h"
#include "tracker/blocks/callers.h"
#include "tracker/core.h"
#include "tracker/device/graph_log.h"

namespace whoholds::tracker {
namespace {

Block DeviceBlock(Range addresses, StackId stack, int device, Allocator allocator) {
  Block block{.address = addresses.begin,
              .size = addresses.size(),
              .stack = stack,
              .memory = device == recording::kHost ? Memory::kPinned : Memory::kDevice,
              .allocator = allocator};
  block.device = static_cast<int8_t>(device);
  block.resident.own = block.size;
  return block;
}

bool TorchIsToldNotToCache() {
  const char* value = std::getenv(known::kTorchNoCacheVariable);
  return value != nullptr && std::string_view(value) == "1";
}

}  // namespace

const DeviceLedger::Span* DeviceLedger::SpanAt(uint64_t address) const {
  const auto it = spans_.upper_bound(address);
  return it != spans_.end() && it->second.range.Contains(address) ? &it->second : nullptr;
}

std::vector<uint64_t> DeviceLedger::SpansIn(Range addresses) const {
  std::vector<uint64_t> keys;
  for (auto it = spans_.upper_bound(addresses.begin); it != spans_.end(); ++it) {
    const Range range = it->second.range;
    if (addresses.empty() ? range.begin != addresses.begin : !range.Overlaps(addresses)) break;
    keys.push_back(it->first);
  }
  return keys;
}

std::vector<uint64_t> DeviceLedger::SpansOf(uint64_t context) const {
  std::vector<uint64_t> keys;
  for (const auto& [key, span] : spans_) {
    if (context != 0 && span.allocation->request.context == context) keys.push_back(key);
  }
  return keys;
}

Owner DeviceLedger::OwnerOf(StackId stack, DeviceKind kind) {
  const auto [entry, is_new] = owners_.try_emplace(stack);
  if (is_new) entry->second = OwnerOfCalls(core_.stacks.LastCalls());
  if (entry->second != Owner::kTorchPool) return entry->second;
  // Torch reads this once too, at its first allocation.
  if (!torch_lacks_cache_) torch_lacks_cache_ = TorchIsToldNotToCache();
  // Without its cache, or with the asynchronous back end, it asks the driver for each tensor.
  return kind == DeviceKind::kPooled || *torch_lacks_cache_ ? Owner::kTensor : Owner::kTorchPool;
}

std::shared_ptr<DeviceLedger::Allocation> DeviceLedger::Begin(const Request& request) {
  const StackId stack = core_.CaptureStack();
  const bool borrowed = request.kind == DeviceKind::kImported;
  const Owner owner = borrowed ? Owner::kLibrary : OwnerOf(stack, request.kind);
  auto allocation = std::make_shared<Allocation>(Allocation{request, ++serial_, owner, stack});
  const auto size = static_cast<int64_t>(request.size);
  if (owner == Owner::kLibrary) meter_.OnLibrarySuccess(stack, request.size);
  if (owner >= Owner::kTorchPool) meter_.Of(request.device).now.torch_reserved += size;
  if (owner != Owner::kTorchPool && !borrowed) {
    allocation->site = &meter_.SiteOf(stack, request.device, owner, request.kind);
    meter_.Charge(*allocation->site, size);
  }
  meter_.Count(request.device, request.kind, size);
  meter_.UpdatePeak(request.device);
  return allocation;
}

void DeviceLedger::EndIfUnused(Allocation& allocation) {
  if (allocation.handles > 0 || allocation.spans > 0) return;
  const Request& request = allocation.request;
  const auto size = static_cast<int64_t>(request.size);
  if (allocation.owner >= Owner::kTorchPool) meter_.Of(request.device).now.torch_reserved -= size;
  if (allocation.site != nullptr) meter_.Charge(*allocation.site, -size);
  meter_.Count(request.device, request.kind, -size);
}

void DeviceLedger::AddSpan(Range addresses, std::shared_ptr<Allocation> allocation) {
  const Request request = allocation->request;
  const Owner owner = allocation->owner;
  const bool is_alias = allocation->spans++ > 0;
  Span span{.range = addresses, .serial = ++serial_};
  if (request.kind == DeviceKind::kRegistered) {
    SetPinned(addresses, true);
  } else if (owner == Owner::kTorchPool) {
    graphs_.OnSegment(addresses, request.device, IsTorchsThread(core_.stacks.LastCalls()));
  } else if (!is_alias && request.kind != DeviceKind::kImported) {
    Block block = DeviceBlock(addresses, allocation->stack, request.device,
                              owner == Owner::kTensor ? Allocator::kTorch : Allocator::kDriver);
    // A library's pinned buffers are followed all the same, since uploads pass through them.
    block.pool = owner == Owner::kLibrary && request.device != recording::kHost;
    // Reading managed memory would move it, and a graph's is only valid while it runs.
    block.unreadable = request.kind == DeviceKind::kManaged || request.kind == DeviceKind::kArray ||
                       request.kind == DeviceKind::kGraph;
    core_.ClearWay(addresses, false);
    core_.Tick();
    span.block = core_.Add(std::move(block)).id;
    if (request.kind == DeviceKind::kVirtual) graphs_.OnMappedAgain(*core_.blocks.Find(span.block));
  }
  span.allocation = std::move(allocation);
  spans_[addresses.end] = std::move(span);
}

void DeviceLedger::RemoveSpan(uint64_t key) {
  const Span span = std::move(spans_.extract(key).mapped());
  Allocation& allocation = *span.allocation;
  meter_.Of(allocation.request.device).now.split_up -= span.SplitUp();
  if (allocation.request.kind == DeviceKind::kRegistered) SetPinned(span.range, false);
  if (allocation.owner == Owner::kTorchPool) graphs_.OnSegmentGone(span.range);
  if (Block* block = core_.blocks.Find(span.block)) {
    if (!block->IsOnDevice()) core_.BeforeFall(block->size);
    core_.Release(*block, block->Whole(), Core::Exit::kSeen);
  }
  --allocation.spans;
  EndIfUnused(allocation);
}

// Registering pins bytes that are already some block's.
void DeviceLedger::SetPinned(Range addresses, bool pinned) {
  const Memory from = pinned ? Memory::kPrivate : Memory::kPinned;
  Block* block = core_.blocks.Locate(addresses.begin + (addresses.size() / 2)).block;
  if (block == nullptr || block->memory != from || block->pool ||
      addresses.size() < block->size / 2) {
    return;
  }
  block->memory = pinned ? Memory::kPinned : Memory::kPrivate;
  block->resident = {};
  core_.blocks.Publish(*block);
}

void DeviceLedger::OnAllocate(uint64_t address, const Request& request) {
  if (request.size == 0) return;
  const Range addresses = Range::Of(address, request.size);
  for (const uint64_t key : SpansIn(addresses)) {
    Span& span = spans_[key];
    if (request.kind == DeviceKind::kImported && span.range == addresses &&
        span.allocation->request.kind == request.kind) {
      ++span.opens;
      return;
    }
    RemoveSpan(key);
  }
  AddSpan(addresses, Begin(request));
}

void DeviceLedger::OnRefused(const Request& request) {
  const StackId stack = core_.CaptureStack();
  // Torch's caching allocator makes room and asks again, and says so itself when it gives up.
  if (request.device == recording::kHost || OwnerOf(stack, request.kind) == Owner::kTorchPool)
    return;
  core_.logs->holders.schedule().Demand(meter_.OnFailure(stack, request.device, request.size));
}

Ticket DeviceLedger::Prepare(const std::vector<uint64_t>& keys) {
  for (const uint64_t key : keys) {
    // Tensors too, since a segment may be unmapped under them.
    const Span& span = spans_[key];
    if (span.allocation->request.kind == DeviceKind::kRegistered) continue;
    for (const auto& part : core_.blocks.HeapBlocksIn(span.range)) {
      Block& block = *part.value.block;
      core_.Discard(block, block.Whole());
      block.unreadable = true;
    }
  }
  return Now();
}

Ticket DeviceLedger::BeforeFree(Range addresses) { return Prepare(SpansIn(addresses)); }

Ticket DeviceLedger::BeforeContextEnds(uint64_t context) { return Prepare(SpansOf(context)); }

void DeviceLedger::OnFree(Range addresses, Ticket ticket) {
  for (const uint64_t key : SpansIn(addresses)) {
    Span& span = spans_[key];
    if (Ticket{span.serial} <= ticket && --span.opens == 0) RemoveSpan(key);
  }
}

void DeviceLedger::OnContextEnded(uint64_t context, Ticket ticket) {
  for (const uint64_t key : SpansOf(context)) {
    const Span& span = spans_[key];
    if (Ticket{span.serial} > ticket) continue;
    if (DeviceSiteRecord* site = span.allocation->site) {
      site->abandoned.bytes += span.range.size();
      ++site->abandoned.count;
    }
    RemoveSpan(key);
  }
}

void DeviceLedger::OnCreate(uint64_t handle, const Request& request) {
  if (const auto old = by_handle_.extract(handle)) {
    old.mapped()->handles = 0;
    EndIfUnused(*old.mapped());
  }
  (by_handle_[handle] = Begin(request))->handles = 1;
}

void DeviceLedger::OnRetain(uint64_t handle, uint64_t address) {
  if (const Span* span = SpanAt(address)) ++(by_handle_[handle] = span->allocation)->handles;
}

void DeviceLedger::OnRelease(uint64_t handle, Ticket ticket) {
  const auto found = by_handle_.find(handle);
  if (found == by_handle_.end() || Ticket{found->second->serial} > ticket) return;
  if (--found->second->handles > 0) return;
  EndIfUnused(*found->second);
  by_handle_.erase(found);
}

void DeviceLedger::OnMap(Range addresses, uint64_t handle) {
  if (addresses.empty()) return;
  for (const uint64_t key : SpansIn(addresses)) RemoveSpan(key);
  const auto found = by_handle_.find(handle);
  if (found == by_handle_.end()) return;
  Request& request = found->second->request;
  if (request.kind == DeviceKind::kImported && request.size == 0) {
    request.size = addresses.size();  // An imported handle shows its size only now.
    meter_.Count(request.device, request.kind, static_cast<int64_t>(request.size));
    meter_.UpdatePeak(request.device);
  }
  // A segment that was unmapped under its tensors, to lend the GPU out, has come back.
  auto tensors = core_.blocks.HeapBlocksIn(addresses);
  std::erase_if(tensors, [](const auto& part) { return part.value.block->device_site == nullptr; });
  if (!tensors.empty()) GiveToTorch(*found->second);
  AddSpan(addresses, found->second);
  for (const auto& [part, place] : tensors) {
    place.block->unreadable = false;
    if (place.block->device_site->kind != DeviceKind::kUnplaced) Occupy(part, request.device, true);
  }
}

// For a segment whose stack did not show whose it is.
void DeviceLedger::GiveToTorch(Allocation& segment) {
  const Owner former = std::exchange(segment.owner, Owner::kTorchPool);
  if (former == Owner::kTorchPool) return;
  const auto size = static_cast<int64_t>(segment.request.size);
  if (segment.site != nullptr) meter_.Charge(*std::exchange(segment.site, nullptr), -size);
  if (former != Owner::kTensor) meter_.Of(segment.request.device).now.torch_reserved += size;
}

bool DeviceLedger::Occupy(Range addresses, int device, bool taken) {
  recording::DeviceBytes& bytes = meter_.Of(device).now;
  bool placed = false;
  for (auto it = spans_.upper_bound(addresses.begin);
       it != spans_.end() && it->second.range.begin < addresses.end; ++it) {
    Span& span = it->second;
    if (taken) GiveToTorch(*span.allocation);
    const uint64_t part = span.range.Clip(addresses).size();
    bytes.split_up -= span.SplitUp();
    span.in_tensors = taken ? span.in_tensors + part : SaturatingSub(span.in_tensors, part);
    bytes.split_up += span.SplitUp();
    placed = true;
  }
  return placed;
}

void DeviceLedger::OnTensor(Range addresses, int device) {
  // The asynchronous back end's tensors are the driver's allocations, and are known already.
  const bool has_pooled =
      meter_.Of(device).now.by_kind[static_cast<size_t>(DeviceKind::kPooled)] > 0;
  const Span* span = has_pooled ? SpanAt(addresses.begin) : nullptr;
  if (span != nullptr && span->allocation->owner == Owner::kTensor) return;
  core_.ClearWay(addresses, false);
  const bool placed = Occupy(addresses, device, true);
  const auto size = static_cast<int64_t>(addresses.size());
  Block& block = core_.Add(DeviceBlock(addresses, core_.CaptureStack(), device, Allocator::kTorch));
  block.device_site = &meter_.SiteOf(block.stack, device, Owner::kTensor,
                                     placed ? DeviceKind::kPlain : DeviceKind::kUnplaced);
  meter_.Charge(*block.device_site, size);
  if (!placed) {
    meter_.Of(device).now.torch_reserved += size;
    meter_.Count(device, DeviceKind::kUnplaced, size);
  }
  meter_.UpdatePeak(device);
  graphs_.OnTensor(block);
}

void DeviceLedger::OnTensorFreed(uint64_t address) {
  Block* block = core_.blocks.HeapBlockAt(address);
  if (block != nullptr && block->device_site != nullptr)
    core_.Release(*block, block->Whole(), Core::Exit::kSeen);
}

void DeviceLedger::OnBlockRemoved(const Block& block) {
  if (block.device_site == nullptr) return;
  const auto size = static_cast<int64_t>(block.size);
  meter_.Charge(*block.device_site, -size);
  if (block.device_site->kind == DeviceKind::kUnplaced) {
    meter_.Of(block.device).now.torch_reserved -= size;
    meter_.Count(block.device, DeviceKind::kUnplaced, -size);
  } else {
    Occupy(block.AddressesOf(block.Whole()), block.device, false);
  }
}

}  // namespace whoholds::tracker
