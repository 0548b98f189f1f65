// What must hold of the tracker's tables between two events.

#include <algorithm>

#include "tracker/core.h"
#include "tracker/events.h"

namespace whoholds::tracker {
namespace {

std::string_view FaultOf(const Core& core, const Block& block) {
  const BlockTable& blocks = core.blocks;
  if ((block.record == nullptr) != blocks.IsInherited(block))
    return "a block has a slot in the recording unless it was inherited";
  if (block.file != nullptr && std::ranges::count(block.file->mappings, &block) != 1)
    return "a file lists each of its mappings once";
  if (block.moving) return "";
  if (block.record != nullptr &&
      (block.record->id != block.id || block.record->address != block.address))
    return "a block's slot says what the block does";
  if (!block.IsMapping() && block.size > 0 && blocks.HeapBlockAt(block.address) != &block)
    return "a heap block is found at its address";
  for (const Range piece : block.links().pieces) {
    const auto parts = blocks.MappingsIn(block.AddressesOf(piece));
    if (parts.size() != 1 || parts[0].value.block != &block)
      return "each piece of a mapping is found at its addresses";
  }
  return "";
}

}  // namespace

std::string_view Tracker::FindBrokenInvariant() const {
  const Core& core = *core_;
  if (core.context.clock.IsStopped()) return "no task outlives its event";

  absl::flat_hash_set<const Block*> live;
  uint64_t scheduled_bytes = 0;
  size_t edges_in = 0;
  size_t edges_out = 0;
  for (const auto& [id, block] : core.blocks.all()) {
    if (const std::string_view fault = FaultOf(core, *block); !fault.empty()) return fault;
    live.insert(block.get());
    if (block->holding.scheduled && !core.blocks.IsInherited(*block))
      scheduled_bytes += block->size;
    edges_in += block->links().copied_in.size() + block->links().scattered_in.size();
    edges_out += block->links().copied_out.size();
  }
  if (scheduled_bytes != core.logs->holders.schedule().live_bytes())
    return "the snapshot schedule counts the live blocks";

  const auto& edges = core.logs->provenance.edges();
  if (edges_in != edges.size() || edges_out != edges.size()) return "both sides list each edge";
  for (const auto& [id, edge] : edges) {
    if (!live.contains(edge->source) || !live.contains(edge->destination))
      return "an edge joins live blocks";
  }
  for (const auto& [id, block] : core.logs->search.pending()) {
    if (!live.contains(block)) return "only live blocks wait for a search";
  }
  return "";
}

}  // namespace whoholds::tracker
