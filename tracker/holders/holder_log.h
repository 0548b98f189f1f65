// Writes snapshots, and then follows what becomes of the blocks in them.
#pragma once

#include <deque>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "tracker/blocks/block_table.h"
#include "tracker/blocks/file_table.h"
#include "tracker/copies/copy_ledger.h"
#include "tracker/copies/history.h"
#include "tracker/holders/holder_graph.h"
#include "tracker/holders/snapshot_schedule.h"

namespace whoholds::tracker {

class HolderLog {
 public:
  HolderLog(Context& context, BlockTable& blocks, FileTable& files)
      : context_(context), blocks_(blocks), files_(files), schedule_(context) {}

  SnapshotSchedule& schedule() { return schedule_; }
  // Snapshots::Take describes it.
  void TakeSnapshot(const SnapshotRequest& request, WalkObjects walk);

  // Until `*collecting` turns zero, what this thread frees was held by garbage alone. `garbage` is
  // empty if it was not read.
  void OnCollection(const int* collecting, std::optional<HolderGraph> garbage);
  // Whether reading the garbage is likely to pay: large blocks are young, or were lately collected.
  bool ExpectsLargeGarbage() const;

  // For each stack whose blocks a collection has freed.
  void ForEachCollected(absl::FunctionRef<void(const recording::CollectedRecord&)> visit) const {
    for (const auto& [stack, site] : collected_) visit(*site.record);
  }

  void OnBackward() { ++backward_passes_; }
  void OnUsedByBackward(const Block& block);

  void OnAdded(const Block& block);
  void OnResized(const Block& block, uint64_t old_size);
  bool IsCollecting() const {
    return collection_.collecting != nullptr && *collection_.collecting != 0;
  }
  // Sets `is_collected`, before anything is examined.
  void BeforeFree(const Block& block);
  // Before the bytes go, and before the block does.
  void OnFreeing(const Block& block);
  void OnRemoved(const Block& block);
  void OnEnd();

 private:
  struct Sighting {
    recording::HeldBlock* entry = nullptr;
    uint32_t backward_passes = 0;
    uint32_t earlier = 0;  // Of the same block, or the next free one. Zero ends the chain.
  };
  struct Collection {
    const int* collecting = nullptr;
    int64_t thread = 0;
    ProgramTime began;
    uint64_t serial = 0;
    std::optional<HolderGraph> garbage;
    uint32_t snapshot = 0;  // Once the garbage has been written.
  };
  struct CollectedSite {
    recording::CollectedRecord* record = nullptr;
    uint64_t last_collection = 0;
    bool has_path = false;
    MostAtOnce overlap;
  };

  SnapshotSchedule::Walk Summarise(const HolderGraph& graph, const Task& task) const;
  recording::HeldBlock Describe(const Block& block, uint32_t node) const;
  // Returns its id, or zero.
  uint32_t Write(const HolderGraph& graph, recording::SnapshotRecord record);
  void WriteGarbageAtOnce();
  bool IsFreedByCollector(const Block& block);
  void Close(const Block& block, ProgramTime now, bool dies);
  bool Follows(const Block& block) const {
    return block.holding.followed && !blocks_.IsInherited(block);
  }
  void AddSighting(const Block& block, recording::HeldBlock& entry);
  void ForEachSighting(const Block& block, absl::FunctionRef<void(const Sighting&)> visit) const;

  Context& context_;
  BlockTable& blocks_;
  FileTable& files_;
  SnapshotSchedule schedule_;
  std::deque<Sighting> sightings_{1};
  uint32_t free_sighting_ = 0;
  absl::flat_hash_map<StackId, MostAtOnce> overlaps_;
  absl::flat_hash_map<StackId, CollectedSite> collected_;
  absl::flat_hash_map<StackId, uint64_t> times_in_large_garbage_;
  Collection collection_;
  CollectionHistory history_;
  uint32_t last_snapshot_ = 0;
  uint32_t backward_passes_ = 0;
  // Both by the number of collections so far.
  absl::btree_map<BlockId, uint64_t> large_births_;
  std::optional<uint64_t> last_large_garbage_;
};

}  // namespace whoholds::tracker
