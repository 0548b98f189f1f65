// The events of memory and of bytes.

#include "tracker/events.h"

#include <algorithm>
#include <utility>

#include "platform/files.h"
#include "tracker/core.h"
#include "tracker/device/devices.h"

namespace whoholds::tracker {

void Tracker::OnAllocate(Range addresses, Allocator allocator) {
  Core& core = *core_;
  core.routine.Enter(addresses);
  // An allocator that is built on another reports the same block again.
  if (Block* inner = core.blocks.HeapBlockAt(addresses.begin);
      inner != nullptr && inner->allocator < allocator && inner->size >= addresses.size()) {
    inner->allocator = allocator;
    core.blocks.Publish(*inner);
    return;
  }
  core.ClearWay(addresses, false);
  core.Tick();
  core.Add({.address = addresses.begin,
            .size = addresses.size(),
            .stack = core.CaptureStack(),
            .allocator = allocator});
}

void Tracker::OnSample(Range addresses, uint64_t stands_for) {
  core_->AddSample(addresses, stands_for);
}

void Tracker::OnFree(uint64_t address) {
  core_->ReleaseSample(address);
  if (core_->logs->devices) core_->logs->devices->ledger().OnStorageFreed(address);
  const uint64_t noted = core_->routine.SizeAt(address);
  if (noted > 0) core_->BeforeFall(noted, true);
  if (noted > 0 && core_->routine.Drop(address)) return;
  Block* block = core_->blocks.HeapBlockAt(address);
  if (block == nullptr) return;
  if (noted == 0) core_->BeforeFree(*block);
  core_->Release(*block, block->Whole(), Core::Exit::kSeen);
}

void Tracker::OnMap(Range addresses, const Mapping& mapping) {
  Core& core = *core_;
  core.ClearWay(addresses, true);
  core.Tick();
  Block block{.address = addresses.begin,
              .size = addresses.size(),
              .stack = core.CaptureStack(),
              .memory = mapping.shared ? Memory::kShared : Memory::kPrivate,
              .allocator = Allocator::kMmap};
  if (mapping.descriptor < 0) {
    block.pool = mapping.reservation;
  } else if (!platform::IdentifyFile(mapping.descriptor)) {
    block.pool = true;  // A device: reading it may have effects.
  } else if (!mapping.shared || !mapping.writable ||
             !platform::IsSharedMemoryPath(platform::PathOf(mapping.descriptor))) {
    block.memory = Memory::kFile;
    block.file = core.files.Find(mapping.descriptor);
    block.file_offset = mapping.offset;
    block.writes_file = mapping.shared && mapping.writable;
  }
  Block& added = core.Add(std::move(block));
  if (added.file != nullptr) core.logs->provenance.Mapped(added);
  core.logs->job.OnMapped(added, mapping.descriptor);
}

void Tracker::OnStorageMapped(uint64_t address) {
  Block* block = core_->blocks.Locate(address).block;
  if (block == nullptr || !block->IsMapping()) return;
  block->allocator = Allocator::kTorchMmap;
  core_->blocks.Publish(*block);
}

void Tracker::OnUnmap(Range addresses) {
  addresses = addresses.WholePages();
  const auto parts = core_->blocks.MappingsIn(addresses);
  if (!parts.empty()) core_->BeforeFall(addresses.size());
  for (const auto& [range, place] : parts)
    core_->Release(*place.block, Range::Of(place.offset, range.size()), Core::Exit::kSeen);
}

void Tracker::OnDiscard(Range addresses) {
  auto parts = core_->blocks.HeapBlocksIn(addresses);
  std::ranges::copy(core_->blocks.MappingsIn(addresses), std::back_inserter(parts));
  if (!parts.empty()) core_->BeforeFall(addresses.size());
  for (const auto& [range, place] : parts) {
    if (place.block->IsOnDevice()) continue;
    core_->Discard(*place.block, Range::Of(place.offset, range.size()));
    place.block->resident = {};
  }
}

BlockId Tracker::BeforeReallocate(uint64_t address) {
  core_->ReleaseSample(address);
  Block* block = core_->blocks.HeapBlockAt(address);
  if (block == nullptr) return {};
  if (const auto due = core_->logs->meter.DueBeforeResize(block->size); due != PeakMeter::Due::kNo)
    core_->Examine(due, ContentSearch::Occasion::kRelease);
  core_->blocks.Lift(*block);
  return block->id;
}

BlockId Tracker::BeforeRemap(Range addresses, bool stays_mapped) {
  const auto [block, offset] = core_->blocks.Locate(addresses.begin);
  if (block == nullptr || !block->IsMapping()) return {};
  const bool whole = offset == 0 && block->links().pieces.size() == 1 &&
                     block->links().pieces[0] == block->Whole() &&
                     RoundUp(block->size, PageSize()) == addresses.WholePages().size();
  if (whole && !stays_mapped) {
    core_->blocks.Lift(*block);
    return block->id;
  }
  // The part that moves becomes a mapping of its own.
  Block part{.address = addresses.begin,
             .size = addresses.size(),
             .stack = block->stack,
             .memory = block->memory,
             .allocator = block->allocator,
             .moving = true,
             .pool = block->pool,
             .writes_file = block->writes_file,
             .file = block->file,
             .file_offset = block->file_offset + offset};
  const BlockId id = core_->Add(std::move(part)).id;
  if (!stays_mapped) OnUnmap(addresses);
  return id;
}

void Tracker::AfterMove(BlockId id, Range addresses) {
  Core& core = *core_;
  Block* block = core.blocks.Find(id);
  if (block == nullptr || !block->moving) return;  // The id may be from an earlier session.
  if (addresses.empty()) addresses = block->AddressesOf(block->Whole());
  if (addresses.empty()) return core.Release(*block, block->Whole(), Core::Exit::kMissed);
  core.logs->provenance.Overwritten(*block, {addresses.size(), block->size});
  core.ClearWay(addresses, block->IsMapping());
  if (addresses.size() > block->size) block->born = core.context.clock.Now();
  const uint64_t old_size = block->size;
  core.blocks.Land(*block, addresses);
  core.routine.OnResized(*block, old_size);
  core.logs->holders.OnResized(*block, old_size);
  core.logs->search.Add(*block);
}

bool Tracker::OnDeclare(Range addresses) {
  Core& core = *core_;
  const Block* around = core.blocks.Locate(addresses.begin).block;
  const Memory memory = around != nullptr ? around->memory : Memory::kPrivate;
  // The file table and the device ledger count the other kinds, and know nothing of such blocks.
  if (memory != Memory::kPrivate && memory != Memory::kShared) return false;
  // A heap block that is carved up has become a pool, whose free parts hold old bytes.
  core.ClearWay(addresses, false);
  core.Tick();
  core.Add({.address = addresses.begin,
            .size = addresses.size(),
            .stack = core.CaptureStack(),
            .memory = memory,
            .allocator = Allocator::kDeclared});
  return true;
}

bool Tracker::OnDeclaredFree(Range addresses) {
  std::vector<uint64_t> starts;
  for (const auto& [range, place] : core_->blocks.HeapBlocksIn(addresses)) {
    if (place.offset == 0 && place.block->allocator == Allocator::kDeclared)
      starts.push_back(range.begin);
  }
  for (const uint64_t start : starts) OnFree(start);
  return !starts.empty();
}

void Tracker::OnCopy(uint64_t destination, uint64_t source, uint64_t size) {
  core_->AddCopy(core_->Locate(destination), core_->Locate(source), size);
}

void Tracker::OnTensorCopy(uint64_t destination, uint64_t source, Layout layout,
                           const Shape& shape) {
  layout.Simplify();
  const DType type = layout.destination_type;
  const uint64_t size = layout.DestinationSpan();
  // A small tensor that is broadcast fills its destination, as a constant does.
  const bool is_fill = layout.SourceBytes() <
                       std::min(options().min_size, layout.Elements() * SizeOf(layout.source_type));
  const Place from = is_fill ? Place{} : core_->Locate(source);
  const bool plain = layout.IsLinear() && !layout.IsCast();
  core_->AddCopy(core_->Locate(destination), from, size,
                 plain ? std::nullopt : std::optional(std::move(layout)), type, shape);
}

void Tracker::OnRead(Range addresses, int descriptor, std::optional<uint64_t> offset) {
  Core& core = *core_;
  const auto [block, at] = core.blocks.Locate(addresses.begin);
  File* file = offset ? core.files.Find(descriptor) : nullptr;
  if (block == nullptr || block->pool) {
    if (file != nullptr) core.files.ReadInSmallPieces(*file, addresses.size());
    return;
  }
  const Range offsets = Range::Of(at, addresses.size()).Clip(block->Whole());
  if (file != nullptr) {
    core.logs->provenance.Read(*block, offsets, {file, *offset}, core.CaptureStack());
  } else {
    core.logs->provenance.Overwritten(*block, offsets);
  }
  core.Tick();
}

void Tracker::OnSmallReads(int descriptor, uint64_t bytes) {
  const auto identity = platform::IdentifyFile(descriptor);
  if (!identity || identity->size < 4 * bytes) return;
  if (File* file = core_->files.Find(descriptor)) core_->files.ReadInSmallPieces(*file, bytes);
}

void Tracker::OnBackward() {
  core_->logs->holders.OnBackward();
  if (core_->logs->devices) core_->stacks.LendScript(core_->caller);
}

void Tracker::AfterBackward() { core_->stacks.EndLoan(); }

void Tracker::OnUsedByBackward(uint64_t address) {
  const Block* block = core_->blocks.HeldBlockAt(address);
  if (block == nullptr || std::exchange(block->holding.used_by_backward, true)) return;
  core_->logs->holders.OnUsedByBackward(*block);
  core_->logs->account.OnUsedByBackward(*block);
  if (block->IsOnDevice()) devices().ledger().OnUsedByBackward(*block);
}

}  // namespace whoholds::tracker
