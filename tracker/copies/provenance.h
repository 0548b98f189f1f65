// Follows bytes from files and blocks into other blocks. When the block in the middle of a chain
// goes, the edges are composed, so a tensor keeps its file and its siblings through any staging.
#pragma once

#include <array>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tracker/blocks/block.h"
#include "tracker/blocks/file_table.h"
#include "tracker/copies/copy_ledger.h"
#include "tracker/copies/edge_table.h"

namespace whoholds::tracker {

class Provenance {
 public:
  Provenance(Context& context, FileTable& files)
      : context_(context), files_(files), ledger_(context), edges_(context, ledger_) {}

  // A hook saw the copy being made. `type` and `shape` describe a tensor, for the report.
  void Copied(CopyEdge edge, DType type = DType::kUnknown, const Shape& shape = {});
  // The content search found it. False if it adds nothing new.
  bool Found(CopyEdge edge);
  void Read(Block& block, Range offsets, Origin origin, StackId stack);
  void Mapped(Block& mapping);

  // The bytes were replaced, so their copies are copies no longer.
  void Overwritten(Block& block, Range offsets) { Retire(block, offsets, false); }
  // The bytes are about to go. This is the last chance to compare them.
  void Dying(Block& block, Range offsets) { Retire(block, offsets, true); }
  // The same for a heap block. Returns whether it was a side of a copy whose site is at the peak.
  bool Freed(Block& block);

  // Compares open edges again, in case the process is killed. It goes on where it last stopped.
  void Recheck(absl::FunctionRef<bool()> may_go_on, ProgramTime horizon);
  // The process ends, or only its driver.
  void SettleAll(bool only_devices = false);

  const auto& edges() const { return edges_.all(); }
  bool HasEdges() const { return !edges_.all().empty(); }
  // The bytes in copies that have not lasted yet.
  uint64_t YoungBytes(ProgramTime now) const;

 private:
  // Freed heap that still holds the bytes of a live block.
  struct Remains {
    BlockId twin{};
    Range addresses;
    uint64_t twin_offset = 0;
    StackId stack{};
  };

  void RememberRemains(const CopyEdge& edge, const Block& freed);
  bool IsRemains(const CopyEdge& edge) const;

  // Returns what Freed does.
  bool Retire(Block& block, Range offsets, bool settle);
  // Takes the edges out of the graph, and returns those that are not known to differ.
  std::vector<CopyEdge> Close(std::vector<CopyEdge*> edges, bool settle);
  void Reconnect(const Block& gone, std::vector<CopyEdge> edges);

  void InheritOrigins(const CopyEdge& edge, const std::vector<IntervalMap<Origin>::Item>& origins);
  void AddOrigin(Block& block, Range offsets, Origin origin);
  void RemoveOrigins(Block& block, Range offsets);

  Context& context_;
  FileTable& files_;
  CopyLedger ledger_;
  EdgeTable edges_;
  std::array<Remains, 256> remains_;  // The latest, in a ring.
  size_t remains_seen_ = 0;
  uint64_t next_recheck_ = 0;  // An edge's id.
};

}  // namespace whoholds::tracker
