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
      : context_(context), blocks_(blocks), files_(files), schedule_(std::in_place, context) {}

  // The block at an address, if it is one that can have a holder of its own: not an allocator's
  // pool, and not inherited through a fork.
  const Block* HeldBlockAt(uint64_t address) const;

  SnapshotSchedule& schedule() { return *schedule_; }
  // For one at the next chance, whatever the schedule says. A cause that keeps occurring is
  // heeded ever more rarely.
  void RequestSnapshot(uint64_t occurrence);
  std::optional<recording::Moment> Due();

  // Calls `walk` for the user's objects, and again for the whole heap if that leaves questions.
  // False if the graph was too large to record.
  bool TakeSnapshot(recording::Moment moment, absl::FunctionRef<HolderGraph(bool whole_heap)> walk);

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
  void OnUsedByBackward(uint64_t address);

  void OnAdded(const Block& block);
  void OnResized(const Block& block, uint64_t old_size);
  // Before the bytes go, and before the block does.
  void OnFreeing(const Block& block);
  void OnRemoved(const Block& block);
  void OnEnd();

  // In a forked child.
  void LeaveRecording();

 private:
  struct Sighting {
    recording::HeldBlock* entry = nullptr;
    uint32_t backward_passes = 0;
    uint32_t earlier = 0;  // Of the same block, or the next free one. Zero ends the chain.
  };
  struct Collection {
    const int* collecting = nullptr;
    int64_t thread = 0;
    Nanoseconds began = 0;
    uint64_t serial = 0;
    std::optional<HolderGraph> garbage;
    uint32_t snapshot = 0;  // Once the garbage has been written.
  };
  struct CollectedSite {
    recording::CollectedRecord* record = nullptr;
    uint64_t last_collection = 0;
    bool has_path = false;
  };

  uint64_t BytesIn(const HolderGraph& graph) const;
  recording::HeldBlock Describe(const Block& block, uint32_t node) const;
  // Returns its id, or zero.
  uint32_t Write(const HolderGraph& graph, recording::SnapshotRecord record);
  void Close(const Block& block, Nanoseconds now, bool dies);
  bool Follows(const Block& block) const { return block.holding.followed && block.id > inherited_; }
  void AddSighting(const Block& block, recording::HeldBlock& entry);
  void ForEachSighting(const Block& block, absl::FunctionRef<void(const Sighting&)> visit) const;

  Context& context_;
  BlockTable& blocks_;
  FileTable& files_;
  std::optional<SnapshotSchedule> schedule_;
  std::deque<Sighting> sightings_{1};
  uint32_t free_sighting_ = 0;
  BlockId inherited_{};  // The last block that came through a fork.
  absl::flat_hash_map<StackId, MostAtOnce> overlaps_;
  absl::flat_hash_map<StackId, CollectedSite> collected_;
  Collection collection_;
  CollectionHistory history_;
  uint32_t last_snapshot_ = 0;
  uint32_t backward_passes_ = 0;
  bool is_requested_ = false;
  // Both by the number of collections so far.
  absl::btree_map<BlockId, uint64_t> large_births_;
  std::optional<uint64_t> last_large_garbage_;
};

}  // namespace whoholds::tracker
