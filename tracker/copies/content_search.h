// Decides when to look for copies that passed no hook, and among which blocks.
#pragma once

#include <array>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "tracker/blocks/block_table.h"
#include "tracker/copies/provenance.h"

namespace whoholds::tracker {

// Each block is searched for at a peak while it is young, and once it has lasted. If it was not yet
// filled by then, it is searched for once more when it is.
class ContentSearch {
 public:
  enum class Occasion : uint8_t {
    kRelease,  // Something is about to be freed.
    kPeak,     // The same, and more is resident than ever before.
    kRest,     // The program sleeps or ends.
  };

  ContentSearch(Context& context, BlockTable& blocks, Provenance& provenance)
      : context_(context), blocks_(blocks), provenance_(provenance) {}

  void Add(Block& block);
  void Remove(Block& block) {
    if (!block.IsOnDevice()) pending_.erase(block.id);
  }

  // `horizon` is a time that the live blocks are sure to reach.
  void Consider(Occasion occasion, Nanoseconds horizon);

  // The bytes in young blocks that may yet prove to be copies.
  uint64_t UndecidedBytes(Nanoseconds now) const;

  // In a forked child: what it inherited is the parent's to search.
  void LeaveRecording() { pending_.clear(); }

 private:
  // A site whose blocks keep proving original, as activations do, is searched ever more rarely.
  struct History {
    uint32_t misses = 0;
    uint32_t skips = 0;
  };

  struct Choice {
    std::vector<Block*> copies;
    // No stack has a finding's worth of them, but for those that have missed before.
    bool is_long_shot = true;
  };

  using Site = std::pair<StackId, bool>;  // And whether its blocks are young.

  Choice Choose(Occasion occasion, Nanoseconds horizon);
  void Search(const std::vector<Block*>& copies, Nanoseconds horizon);

  Context& context_;
  BlockTable& blocks_;
  Provenance& provenance_;
  absl::btree_map<BlockId, Block*> pending_;
  absl::flat_hash_map<Site, History> history_;
  Nanoseconds next_look_ = 0;
  // For those that find nothing while the program runs. What they pass over waits for a rest.
  Budget long_shot_budget_{5 * kMillisecond, 0.001};
  Budget ends_budget_{100 * kMillisecond, 0.005};
  std::array<Budget, 2> scan_budgets_{{{150 * kMillisecond, 0.005}, {40 * kMillisecond, 0.002}}};
};

}  // namespace whoholds::tracker
