// Decides when to search for copies that passed no hook, and among which blocks.
//
// A block is searched for at a peak while it is young, and once more when it has lasted. If it was
// not yet filled by then, it is searched for again when it is. A search that the governor refuses
// changes nothing, so its blocks wait for the next.
//
// One search for many blocks costs less than many for a few. So while a program frees only
// temporaries or garbage, which take no finding with them, the search waits.
#pragma once

#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tracker/blocks/block_table.h"
#include "tracker/copies/provenance.h"

namespace whoholds::tracker {

class ContentSearch {
 public:
  enum class Occasion : uint8_t {
    kRelease,     // Something is about to be freed.
    kCollection,  // The same, while Python's collector runs.
    kSleep,
    kEnd,  // Of the run, or of the part that a report is wanted for.
  };

  ContentSearch(Context& context, BlockTable& blocks, Provenance& provenance)
      : context_(context), blocks_(blocks), provenance_(provenance) {}

  void Add(Block& block);
  void Remove(Block& block) {
    if (!block.IsOnDevice()) pending_.erase(block.id);
  }

  // Call it before each block is freed. False if the block may be a side of a copy that matters.
  bool CanSpare(const Block& block);
  bool MayWait(ProgramTime now) const;

  // For a program that asks what is alive: the blocks that were searched only for copies that are
  // large beside the peak wait for another search.
  void ReopenCoarse();

  // `horizon` is a time that the live blocks are sure to reach. `has_scopes` is whether the program
  // is inside a scope of the API.
  void Consider(Occasion occasion, bool is_new_peak, bool has_scopes, ProgramTime horizon);

  // The bytes in young blocks that may yet prove to be copies.
  uint64_t UndecidedBytes(ProgramTime now) const;
  const auto& pending() const { return pending_; }

 private:
  using Site = std::pair<StackId, bool>;  // And whether its blocks are young.
  struct History {
    uint32_t misses = 0;  // Searches in a row that did not pay.
    uint32_t sleeps = 0;  // Since the last of them.
  };
  struct Candidates {
    uint64_t bytes = 0;
    bool is_open = false;  // The site has not yet shown that it makes few copies.
    std::vector<Block*> blocks;
  };
  using Sites = absl::flat_hash_map<Site, Candidates>;
  struct Choice {
    std::vector<Block*> copies;
    uint64_t bytes = 0;
    Job job = Job::kSearch;
  };

  uint64_t FindingsWorth(Occasion occasion, bool has_scopes) const;
  bool IsLikelyGarbage(const Block& block, Occasion occasion) const;
  bool IsEnough(Site site, uint64_t bytes) const;
  bool IsOpen(Site site, Occasion occasion);
  bool IsLikely(const Sites& sites, Occasion occasion) const;
  Choice Choose(Occasion occasion, bool is_new_peak, ProgramTime horizon);
  void Search(const Choice& choice, ProgramTime horizon);
  std::vector<Block*> MatchEnds(const std::vector<Block*>& copies,
                                const std::vector<Block*>& sources, Task& task);
  bool HasPaid(const std::vector<Block*>& searched) const;
  std::vector<Block*> ScanFor(std::vector<Block*> copies, const std::vector<Block*>& sources,
                              const Work& expected, std::optional<Job> job);
  void Learn(const std::vector<Block*>& copies, const absl::flat_hash_set<const Block*>& unfilled,
             ProgramTime horizon);

  Context& context_;
  BlockTable& blocks_;
  Provenance& provenance_;
  absl::btree_map<BlockId, Block*> pending_;
  absl::flat_hash_map<Site, History> history_;
  absl::flat_hash_set<StackId> collected_stacks_;  // The collector freed their last blocks.
  ProgramTime last_choice_;
  ProgramTime last_whole_choice_;
  uint64_t fallen_ = 0;       // The temporaries that were freed, less what was added after.
  uint64_t finding_ = 0;      // The least copy that the present search is meant to find.
  bool was_refused_ = false;  // The last likely search.
};

}  // namespace whoholds::tracker
