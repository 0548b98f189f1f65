#include "tracker/blocks/block_table.h"

#include <atomic>

#include "platform/host_thread.h"
#include "tracker/blocks/file_table.h"
#include "tracker/context.h"

namespace whoholds::tracker {

Block& BlockTable::Add(Block block) {
  if (block.id == BlockId{}) {
    block.id = NewId();
    // One from before the watch was there at every reading of memory. No two are born at once.
    block.born = context_.is_adopting ? context_.opened + static_cast<Nanoseconds>(block.id)
                                      : context_.clock.Recent();
  }
  const BlockId id = block.id;
  Block& added =
      *blocks_.emplace_hint(blocks_.end(), id, std::make_unique<Block>(std::move(block)))->second;
  if (!added.moving) Index(added);

  if (free_slots_.empty()) {
    added.record = context_.writer.Append(recording::BlockRecord{});
  } else {
    added.record = free_slots_.back();
    free_slots_.pop_back();
  }
  added.record->thread = platform::HostThreadId(context_.writer.header().pid);
  Publish(added);
  recording::AllocationSiteRecord& site = SiteOf(added.stack);
  CountBirth(site, added.size, added.born);
  ++site.live_blocks;
  return added;
}

[[gnu::hot]] void BlockTable::CountUnseen(recording::AllocationSiteRecord& site, uint64_t size) {
  site.last_freed = context_.clock.Recent();
  CountBirth(site, size, site.last_freed);
}

void BlockTable::CountBirth(recording::AllocationSiteRecord& site, uint64_t size,
                            ProgramTime born) {
  if (site.total_blocks++ == 0) site.first_born = born;
  site.total_bytes += size;
  if (site.live_blocks == 0) {
    ++site.fresh_starts;
    site.last_fresh_start = born;
  }
  ++context_.writer.header().blocks_seen;
}

void BlockTable::Remove(Block& block) {
  if (!block.moving) Unindex(block);
  if (block.record != nullptr) {
    block.record->size = 0;
    free_slots_.push_back(block.record);
    recording::AllocationSiteRecord& site = SiteOf(block.stack);
    site.last_freed = context_.clock.Recent();
    site.live_blocks -= site.live_blocks > 0 ? 1 : 0;
  }
  // Most blocks die young.
  const auto newest = std::prev(blocks_.end());
  blocks_.erase(newest->first == block.id ? newest : blocks_.find(block.id));
}

bool BlockTable::Punch(Block& mapping, Range offsets) {
  mappings_.Erase(mapping.AddressesOf(offsets));
  const auto before = std::exchange(mapping.EditLinks().pieces, {});
  for (const Range piece : before) {
    for (const Range rest :
         {piece.Clip({0, offsets.begin}), piece.Clip({offsets.end, piece.end})}) {
      if (!rest.empty()) mapping.EditLinks().pieces.push_back(rest);
    }
  }
  Publish(mapping);
  return mapping.links().pieces.empty();
}

void BlockTable::Lift(Block& block) {
  Unindex(block);
  block.moving = true;
}

void BlockTable::Land(Block& block, Range addresses) {
  if (block.record != nullptr)
    SiteOf(block.stack).total_bytes += SaturatingSub(addresses.size(), block.size);
  block.address = addresses.begin;
  block.size = addresses.size();
  block.moving = false;
  block.resident = {};
  Index(block);
  Publish(block);
}

void BlockTable::Publish(Block& block) {
  if (block.record == nullptr) return;
  uint64_t size = block.IsMapping() ? 0 : block.size;
  // A pool is address space, of which the GPU's driver alone reserves gibibytes.
  for (const Range piece : block.links().pieces) size += block.pool ? 0 : piece.size();
  recording::BlockRecord& record = *block.record;
  record.id = block.id;
  record.address = block.address;
  record.born = block.born;
  record.file = block.file != nullptr ? block.file->id : recording::FileId{};
  record.file_offset = block.file_offset;
  record.stack = block.stack;
  record.memory = block.memory;
  record.allocator = block.allocator;
  // Last, so that a kill in between leaves an empty slot and not a wrong one.
  std::atomic_ref(record.size).store(size, std::memory_order_release);
}

Place BlockTable::Locate(uint64_t address) const {
  if (Block* block = HeapBlockAround(address)) return {block, address - block->address};
  const Part* part = mappings_.Find(address);
  return part != nullptr ? part->value.Advanced(address - part->range.begin) : Place{};
}

const Block* BlockTable::HeldBlockAt(uint64_t address) const {
  const Block* block = Locate(address).block;
  return block != nullptr && !block->pool && block->holding.followed && !IsInherited(*block)
             ? block
             : nullptr;
}

Block* BlockTable::Find(BlockId id) const {
  const auto it = blocks_.find(id);
  return it != blocks_.end() ? it->second.get() : nullptr;
}

Block* BlockTable::HeapBlockAt(uint64_t address) const {
  Block* block = HeapBlockAround(address);
  return block != nullptr && block->address == address ? block : nullptr;
}

Block* BlockTable::MappingAt(uint64_t address) const {
  const Part* part = mappings_.Find(address);
  return part != nullptr ? part->value.block : nullptr;
}

Block* BlockTable::HeapBlockAround(uint64_t address) const {
  const auto it = heap_.upper_bound(address);
  return it != heap_.end() && it->second->address <= address ? it->second : nullptr;
}

[[gnu::hot]] std::vector<BlockTable::Part> BlockTable::HeapBlocksIn(Range addresses) const {
  std::vector<Part> parts;
  if (addresses.empty()) return parts;
  for (auto it = heap_.upper_bound(addresses.begin);
       it != heap_.end() && it->second->address < addresses.end; ++it) {
    Block& block = *it->second;
    const Range part = addresses.Clip({block.address, it->first});
    parts.push_back({part, {&block, part.begin - block.address}});
  }
  return parts;
}

recording::AllocationSiteRecord& BlockTable::SiteOf(StackId stack) {
  auto*& site = sites_[stack];
  if (site == nullptr)
    site = context_.writer.Append(recording::AllocationSiteRecord{.stack = stack});
  return *site;
}

void BlockTable::Inherit() {
  last_inherited_ = BlockId{last_id_};
  for (const auto& [id, block] : blocks_) block->record = nullptr;
  free_slots_.clear();
  sites_.clear();
}

void BlockTable::Index(Block& block) {
  if (block.IsMapping()) {
    block.EditLinks().pieces = {block.Whole()};
    mappings_.Assign(block.AddressesOf(block.Whole()), {&block, 0});
    return;
  }
  if (block.size > 0) heap_[block.address + block.size] = &block;
  if (block.IsOnDevice()) return;  // `free` is never given it.
  filter_.Add(block.address);
  if (const Part* around = mappings_.Find(block.address)) around->value.block->pool = true;
}

void BlockTable::Unindex(Block& block) {
  for (const Range piece : block.links().pieces) mappings_.Erase(block.AddressesOf(piece));
  if (block.IsMapping()) return;
  if (block.size > 0) heap_.erase(block.address + block.size);
  if (!block.IsOnDevice()) filter_.Remove(block.address);
}

}  // namespace whoholds::tracker
