// Owns the copy edges, and keeps each block's lists of them and the ledger in step.
#pragma once

#include <memory>
#include <vector>

#include "absl/container/btree_map.h"
#include "tracker/blocks/block.h"
#include "tracker/copies/copy_ledger.h"

namespace whoholds::tracker {

class EdgeTable {
 public:
  EdgeTable(Context& context, CopyLedger& ledger) : context_(context), ledger_(ledger) {}
  // The blocks may go on without their edges, as they do in a forked child.
  ~EdgeTable();

  // Joins a plain edge to the one it continues. Returns null, and adds nothing, if the bytes are
  // already the destination of an edge, or cannot be a second copy.
  CopyEdge* Add(CopyEdge edge);
  CopyEdge Take(CopyEdge& edge);

  // The edges that end in, or start from, these offsets of a block. Plain ones are first cut at the
  // range's ends.
  std::vector<CopyEdge*> Into(Block& block, Range offsets);
  std::vector<CopyEdge*> OutOf(Block& block, Range offsets);

  // Oldest first.
  const auto& all() const { return edges_; }

 private:
  CopyEdge* Insert(CopyEdge edge);
  void CutTo(std::vector<CopyEdge*>& edges, Range CopyEdge::* side, Range offsets);

  Context& context_;
  CopyLedger& ledger_;
  absl::btree_map<uint64_t, std::unique_ptr<CopyEdge>> edges_;
  uint64_t last_id_ = 0;
};

// The part of a plain edge whose `side` lies in the range.
CopyEdge PartOf(CopyEdge edge, Range CopyEdge::* side, Range offsets);

}  // namespace whoholds::tracker
