// Follows CUDA graphs: their captures, private pools, the blocks they refer to, and their launches.
#pragma once

#include <memory>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "recording/format/device_format.h"
#include "tracker/blocks/block_table.h"
#include "tracker/copies/copy_ledger.h"
#include "tracker/holders/snapshot_schedule.h"

namespace whoholds::tracker {

// What a launch does to memory, beyond what its kernels write.
struct GraphEffects {
  struct Copy {
    Range to;
    uint64_t from = 0;  // Zero for a fill.
  };
  std::vector<Copy> copies;
  std::vector<Range> allocations;  // Those that outlive the launch.
  std::vector<uint64_t> frees;     // Of what was there before it.
};

class GraphLog {
 public:
  using StackSource = absl::FunctionRef<StackId()>;

  GraphLog(Context& context, BlockTable& blocks, SnapshotSchedule& snapshots)
      : context_(context), blocks_(blocks), snapshots_(snapshots) {}

  // Streams, events, graphs and executables are the driver's handles. False if it is capturing.
  bool OnCaptureBegins(uint64_t stream, int device, StackId stack);
  void OnEventRecorded(uint64_t event, uint64_t stream);
  void OnEventAwaited(uint64_t event, uint64_t stream);
  // `graph` is zero if the capture failed.
  void OnCaptureEnded(uint64_t stream, uint64_t graph);
  size_t open_captures() const { return open_.size(); }
  bool IsCapturing(uint64_t stream) const { return CaptureOn(stream) != nullptr; }

  void OnCloned(uint64_t clone, uint64_t graph);
  void OnTemplateDestroyed(uint64_t graph);

  // A new or updated executable. Its nodes follow, then OnDescribed.
  void OnInstantiated(uint64_t executable, uint64_t graph, int device, StackSource stack);
  void OnUpdated(uint64_t executable, uint64_t graph);
  // `shape` stands for what the node does, without its addresses.
  void OnNode(uint64_t executable, uint64_t shape);
  // `certain` is false for a word that may only look like an address, or a node that may not run.
  void OnReference(uint64_t executable, uint64_t address, bool certain);
  GraphEffects* EffectsOf(uint64_t executable);
  void OnDescribed(uint64_t executable);
  // One of its nodes was given other parameters, so what it refers to is unknown.
  void OnEdited(uint64_t executable);
  void OnLaunched(uint64_t executable, StackSource stack);
  void OnDestroyed(uint64_t executable);

  // Returns whether it is for a private pool.
  bool OnSegment(Range addresses, int device, bool on_torchs_thread);
  void OnSegmentGone(Range addresses);
  void OnTensor(Block& block);
  void OnBlockRemoved(const Block& block, StackSource stack);
  // Virtual memory may leave and come back at the same addresses, so that graphs stay valid.
  void OnMappedAgain(Block& block);
  void OnEnd();

 private:
  struct Site {
    recording::GraphSiteRecord* record = nullptr;
    absl::btree_map<ProgramTime, uint64_t> live;  // Executables, by the time they were made.
    std::vector<recording::OvertakenRecord*> destroyed;
    uint64_t pool_bytes = 0;
    uint64_t static_bytes = 0;
    MostAtOnce pinned;
  };

  struct Capture {
    Site* site = nullptr;
    int64_t thread = 0;
    absl::flat_hash_set<uint64_t> streams;
    absl::flat_hash_set<uint64_t> events;
    absl::flat_hash_set<uint64_t> segments;  // Their keys.
    uint64_t pool_bytes = 0;                 // In the segments that it added.
    int users = 1;                           // Templates and executables.
  };

  // Part of a private pool.
  struct Segment {
    Range range;
    int captures = 0;
    uint64_t in_tensors = 0;
    absl::flat_hash_map<BlockId, std::pair<uint64_t, StackId>> tensors;  // Size and stack.
    Site* pinned_for = nullptr;
    ProgramTime pinned_since;
    bool may_be_shared = false;

    StackId LargestTensor() const;
  };

  struct Loss {
    Range range;
    StackId block{};
    StackId freed_by{};
    bool certain = false;
  };

  struct Executable {
    Site* site = nullptr;
    std::shared_ptr<Capture> capture;
    ProgramTime made;
    ProgramTime last_launch;
    uint64_t launches = 0;
    uint64_t signature = 0;
    absl::flat_hash_map<BlockId, bool> references;  // To blocks outside any pool; whether certain.
    std::vector<Loss> losses;
    GraphEffects effects;
    recording::OvertakenRecord* overtaken = nullptr;
  };

  Site& SiteOf(StackId stack, int device);
  Capture* CaptureOn(uint64_t stream) const;
  Capture* CaptureFor(int device) const;
  Executable* Find(uint64_t executable);
  void Join(Capture& capture, uint64_t key, Segment& segment);
  void Leave(Capture& capture);
  void Unpin(Segment& segment);
  void Refer(uint64_t executable, Executable& graph, Block& block, bool certain);
  bool SiteRefersTo(const Site& site, BlockId block);
  void Forget(uint64_t executable, Executable& graph);
  void Overtake(Executable& old, const Executable& newer);
  void ReportLosses(const Executable& graph, StackId launched_by);
  // A pool is large while the tensors in it are small, so growth alone asks for no snapshot.
  void AskWhoHolds(uint64_t bytes);
  void Recycle(recording::OvertakenRecord* record);

  Context& context_;
  BlockTable& blocks_;
  SnapshotSchedule& snapshots_;
  uint64_t suspicions_ = 0;
  absl::node_hash_map<StackId, Site> sites_;
  std::vector<std::shared_ptr<Capture>> open_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<Capture>> templates_;
  absl::node_hash_map<uint64_t, Executable> executables_;
  absl::btree_map<uint64_t, Segment> segments_;  // By the end of the range.
  absl::flat_hash_map<BlockId, std::vector<uint64_t>> referrers_;
  std::vector<recording::OvertakenRecord*> free_slots_;
};

}  // namespace whoholds::tracker
