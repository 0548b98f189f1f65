// The live blocks, by address, and their slots in the recording.
#pragma once

#include <memory>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "tracker/blocks/block.h"
#include "tracker/blocks/pointer_filter.h"

namespace whoholds::tracker {

struct Context;

// Heap blocks may lie inside a mapping; two heap blocks or two mappings never overlap.
class BlockTable {
 public:
  using Part = IntervalMap<Place>::Item;  // Addresses, and the place of the first.

  BlockTable(Context& context, PointerFilter& filter) : context_(context), filter_(filter) {}

  // Gives the block its id and birth time, unless it has them. Nothing of its kind may be in its
  // way.
  Block& Add(Block block);
  BlockId NewId() { return BlockId{++last_id_}; }
  // One that was freed before it was added.
  void CountUnseen(recording::AllocationSiteRecord& site, uint64_t size);
  void Remove(Block& block);

  // Takes offsets out of a mapping. True if nothing is left of it.
  bool Punch(Block& mapping, Range offsets);

  // While a block moves, its old address may be given to another.
  void Lift(Block& block);
  void Land(Block& block, Range addresses);

  // Copies a changed block to its slot.
  void Publish(Block& block);

  // The innermost block at an address. `block` is null if there is none.
  Place Locate(uint64_t address) const;
  // The same, if it can have a holder of its own: not an allocator's pool, and not inherited.
  const Block* HeldBlockAt(uint64_t address) const;
  Block* Find(BlockId id) const;
  Block* HeapBlockAt(uint64_t address) const;
  Block* MappingAt(uint64_t address) const;
  std::vector<Part> HeapBlocksIn(Range addresses) const;
  std::vector<Part> MappingsIn(Range addresses) const { return mappings_.In(addresses); }

  // Oldest first.
  const auto& all() const { return blocks_; }
  BlockId last_id() const { return BlockId{last_id_}; }

  recording::AllocationSiteRecord& SiteOf(StackId stack);

  // In a forked child, whose parent keeps the old slots.
  void Inherit();
  bool HasInherited() const { return last_inherited_ != BlockId{}; }
  bool IsInherited(const Block& block) const { return block.id <= last_inherited_; }

 private:
  void CountBirth(recording::AllocationSiteRecord& site, uint64_t size, ProgramTime born);
  Block* HeapBlockAround(uint64_t address) const;
  void Index(Block& block);
  void Unindex(Block& block);

  Context& context_;
  PointerFilter& filter_;
  absl::btree_map<BlockId, std::unique_ptr<Block>> blocks_;
  absl::btree_map<uint64_t, Block*> heap_;  // By the address of the end.
  IntervalMap<Place> mappings_;
  std::vector<recording::BlockRecord*> free_slots_;
  absl::flat_hash_map<StackId, recording::AllocationSiteRecord*> sites_;
  uint64_t last_id_ = 0;
  BlockId last_inherited_{};
};

}  // namespace whoholds::tracker
