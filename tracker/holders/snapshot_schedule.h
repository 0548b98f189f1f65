// Decides when a snapshot would tell something new, and asks the governor for it.
//
// It is new if memory has grown by a fraction of what is alive, or the run by a fraction of its
// length. So the number of snapshots grows only with the logarithm of either.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "platform/memory_limit.h"
#include "platform/range.h"
#include "tracker/context.h"
#include "tracker/holders/snapshot_request.h"

namespace whoholds::tracker {

class SnapshotSchedule {
 public:
  // What a walk found, and took.
  struct Walk {
    uint64_t reached_bytes = 0;
    bool has_unexplained_references = false;
    Work work;
    bool cut_short = false;
  };

  explicit SnapshotSchedule(Context& context) : context_(context) {}

  void OnAdded(StackId stack, uint64_t bytes);
  void OnRemoved(StackId stack, uint64_t bytes, ProgramTime born);
  // For one at the next chance, whatever it costs. A cause that keeps occurring is heeded ever more
  // rarely.
  void Demand(uint64_t occurrence);
  // The same for a request that a GPU has refused.
  void OnRefusal(uint64_t occurrence);
  void ForgetRefusal() { was_refused_ = false; }

  // Snapshots has these four.
  bool IsWorthWatching() const { return live_ >= context_.options.min_finding; }
  std::optional<SnapshotRequest> Due();
  std::optional<SnapshotRequest> WantedAt(recording::Moment moment);
  bool WantsFollowUp() const { return follow_up_ && last_ >= costly_until_; }

  // After a walk of the user's objects alone: the walk of the whole heap that should follow, if
  // any.
  std::optional<SnapshotRequest> AfterUsersObjects(const SnapshotRequest& request,
                                                   const Walk& walk);
  // With the snapshot's last walk.
  void Taken(const SnapshotRequest& request, const Walk& walk);

  uint64_t live_bytes() const { return live_; }
  bool HasBeenNearLimit() const { return pressure_ || room_at_snapshot_ != UINT64_MAX; }

 private:
  // Growth is counted for each stack, against the most that any snapshot has seen of it. A training
  // step that repeats is then no growth.
  struct Site {
    uint64_t live = 0;
    uint64_t most_seen = 0;
    uint64_t Growth() const { return SaturatingSub(live, most_seen); }
  };

  bool IsNearLimit();
  bool HasGrownBy(uint64_t step, uint64_t least_growth, ProgramTime now) const;
  bool HasRunGrownSince(ProgramTime then, ProgramTime now) const;
  Work ExpectedOf(Job job) const;
  bool NeedsWholeHeap(recording::Moment moment, const Walk& walk) const;
  // While the program runs. After a refusal it does not ask again at every event.
  bool MayRun(Job job, ProgramTime now, ProgramTime& retry_at);

  Context& context_;
  absl::flat_hash_map<StackId, Site> sites_;
  uint64_t live_ = 0;
  uint64_t unseen_ = 0;        // In blocks that are younger than the last snapshot.
  uint64_t growth_ = 0;        // Of all sites.
  uint64_t high_mark_ = 0;     // The most that was alive at any snapshot.
  uint64_t beyond_reach_ = 0;  // Bytes that even the whole heap did not lead to.
  bool is_demanded_ = false;
  bool was_refused_ = false;
  bool follow_up_ = false;

  // The last walk of each kind says what the next will cost.
  Work users_walk_;
  Work whole_walk_;
  bool was_users_walk_cut_ = false;
  uint32_t sleep_count_ = 0;
  uint32_t whole_count_ = 0;
  ProgramTime last_;
  ProgramTime last_sleep_;
  ProgramTime last_whole_ = context_.opened;
  ProgramTime costly_until_;  // Until then, growth short of a doubling counts as small.
  ProgramTime retry_growth_at_;
  ProgramTime retry_fine_at_;

  std::optional<platform::MemoryLimit> pressure_;  // Until its snapshot is taken.
  uint64_t room_at_snapshot_ = UINT64_MAX;
  uint64_t read_limit_at_bytes_ = 0;  // Or at the time below, whichever comes first.
  MachineTime read_limit_at_time_;
};

}  // namespace whoholds::tracker
