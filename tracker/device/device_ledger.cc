#include "tracker/device/device_ledger.h"

#include <cstdlib>

#include "recording/known_libraries.h"
#include "tracker/blocks/callers.h"
#include "tracker/core.h"
#include "tracker/device/graph_log.h"

namespace whoholds::tracker {
namespace {

bool TorchIsToldNotToCache() {
  const char* value = std::getenv(known::kTorchNoCacheVariable);
  return value != nullptr && std::string_view(value) == "1";
}

}  // namespace

[[gnu::hot]] DeviceLedger::Spans::iterator DeviceLedger::SpanFrom(uint64_t address) {
  if (!last_span_ || !(*last_span_)->second.range.Contains(address)) {
    const auto it = spans_.upper_bound(address);
    if (it == spans_.end()) return it;
    last_span_ = it;
  }
  return *last_span_;
}

[[gnu::hot]] DeviceLedger::Span* DeviceLedger::SpanAt(uint64_t address) {
  const auto it = SpanFrom(address);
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
  if (owner == Owner::kTensor && request.kind == DeviceKind::kPooled)
    torchs_pools_.insert(request.device);
  if (owner != Owner::kTorchPool && !borrowed) {
    allocation->site = &meter_.SiteOf(stack, request.device, owner, request.kind);
    meter_.Charge(*allocation->site, size, 1);
  }
  meter_.Count(request.device, request.kind, size, owner);
  return allocation;
}

void DeviceLedger::EndIfUnused(Allocation& allocation) {
  if (allocation.handles > 0 || allocation.spans > 0) return;
  const Request& request = allocation.request;
  const auto size = static_cast<int64_t>(request.size);
  if (allocation.site != nullptr) meter_.Charge(*allocation.site, -size, -1);
  meter_.Count(request.device, request.kind, -size, allocation.owner);
}

Block DeviceLedger::BlockOf(Range addresses, StackId stack, int device, Allocator allocator) {
  Block block{
      .address = addresses.begin, .size = addresses.size(), .stack = stack, .allocator = allocator};
  block.PutOn(device);
  return block;
}

recording::PieceRecord DeviceLedger::PieceOf(const Block& block, Pool pool) {
  return {.address = block.address,
          .size = block.size,
          .born = block.born,
          .block = block.id,
          .stack = block.stack,
          .device = block.device,
          .pool = pool};
}

void DeviceLedger::AddSpan(Range addresses, std::shared_ptr<Allocation> allocation) {
  const Request request = allocation->request;
  const Owner owner = allocation->owner;
  const StackId stack = allocation->stack;
  const bool is_alias = allocation->spans++ > 0;
  Span span{.range = addresses, .serial = ++serial_, .allocation = std::move(allocation)};
  if (request.kind == DeviceKind::kRegistered) {
    SetPinned(addresses, true);
  } else if (owner == Owner::kTorchPool) {
    const std::span<const uint64_t> calls = core_.stacks.LastCalls();
    BeginSegment(span, graphs_.OnSegment(addresses, request.device, IsTorchsThread(calls))
                           ? Pool::kGraphs
                       : !IsCachesOwnCall(calls)              ? Pool::kPluggable
                       : request.kind == DeviceKind::kVirtual ? Pool::kExpandable
                                                              : Pool::kCache);
  } else if (!is_alias && request.kind != DeviceKind::kImported) {
    Block block = BlockOf(addresses, stack, request.device,
                          owner == Owner::kTensor ? Allocator::kTorch : Allocator::kDriver);
    // A library's pinned buffers are followed all the same, since uploads pass through them.
    block.pool = owner == Owner::kLibrary && request.device != recording::kHost;
    // Reading managed memory would move it, and a graph's is only valid while it runs.
    block.unreadable = request.kind == DeviceKind::kManaged || request.kind == DeviceKind::kArray ||
                       request.kind == DeviceKind::kGraph;
    core_.ClearWay(addresses, false);
    core_.Tick();
    Block& added = core_.Add(std::move(block));
    span.block = added.id;
    if (added.IsOnDevice())
      added.piece = meter_.PiecesOf(added.device).Add(PieceOf(added, Pool::kNone));
    if (request.kind == DeviceKind::kVirtual) graphs_.OnMappedAgain(added);
  }
  last_span_.reset();
  spans_[addresses.end] = std::move(span);
  if (owner == Owner::kTorchPool) SetMapped(addresses, true);
  meter_.AfterRise(request.device, stack);
}

void DeviceLedger::RemoveSpan(uint64_t key) {
  if (spans_[key].in_tensors > 0) SetMapped(spans_[key].range, false);
  last_span_.reset();
  Span span = std::move(spans_.extract(key).mapped());
  Allocation& allocation = *span.allocation;
  ForgetStorage(span);
  if (span.piece != 0) meter_.PiecesOf(allocation.request.device).End(span.piece);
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

void DeviceLedger::OnRefused(const Request& request, recording::Room room) {
  const StackId stack = core_.CaptureStack();
  // Torch's caching allocator makes room and asks again, and says so itself when it gives up.
  if (request.device == recording::kHost || OwnerOf(stack, request.kind) == Owner::kTorchPool)
    return;
  meter_.OnFailure(stack, request.device, request.size, room);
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
  const std::vector<uint64_t> keys = SpansIn(addresses);
  if (keys.empty()) OnUnknownFreed(addresses.begin);
  for (const uint64_t key : keys) {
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
  const std::shared_ptr<Allocation> allocation = by_handle_[handle] = Begin(request);
  allocation->handles = 1;
  meter_.AfterRise(request.device, allocation->stack);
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
    meter_.Count(request.device, request.kind, static_cast<int64_t>(request.size), Owner::kLibrary);
  }
  // A segment that was unmapped under its tensors, to lend the GPU out, has come back.
  const auto parts = core_.blocks.HeapBlocksIn(addresses);
  if (std::ranges::any_of(
          parts, [](const auto& part) { return part.value.block->device_site != nullptr; }))
    GiveToTorch(*found->second);
  AddSpan(addresses, found->second);
}

}  // namespace whoholds::tracker
