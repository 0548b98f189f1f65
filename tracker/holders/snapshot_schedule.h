// Decides when to ask who holds the blocks, within the budget for pauses.
#pragma once

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "platform/memory_limit.h"
#include "platform/range.h"
#include "recording/format/holder_format.h"
#include "tracker/context.h"

namespace whoholds::tracker {

// The number of snapshots grows with the logarithm of memory and of run time.
class SnapshotSchedule {
 public:
  explicit SnapshotSchedule(Context& context);

  void OnAdded(recording::StackId stack, uint64_t bytes);
  void OnRemoved(recording::StackId stack, uint64_t bytes, Nanoseconds born);

  // What is due whenever the interpreter next allows it.
  std::optional<recording::Moment> Due();
  // Whether one is worth taking at a moment that has come by itself.
  bool Wants(recording::Moment moment);
  // After a walk of the user's objects alone, which reached that many bytes.
  bool WantsWholeHeap(recording::Moment moment, uint64_t reached, bool has_doubts);
  // Before Taken: what that walk of the user's objects cost.
  void Walked(uint64_t objects, Nanoseconds pause);
  void Taken(recording::Moment moment, Nanoseconds pause, bool whole_heap, uint64_t reached);

  bool IsWorthWatching() const { return live_ >= context_.options.min_finding; }
  // The last snapshot was of a new high, in the middle of whatever made it.
  bool WantsFollowUp() const { return follow_up_ && last_ >= quiet_until_; }
  bool over_budget() const { return over_budget_; }

 private:
  struct Site {
    uint64_t live = 0;
    uint64_t most_seen = 0;  // By any snapshot.

    uint64_t Growth() const { return SaturatingSub(live, most_seen); }
  };

  bool Afford(recording::Moment moment);
  bool IsNearLimit();
  bool IsSpacedOut(Nanoseconds now, uint32_t taken, Nanoseconds last) const;

  Context& context_;
  // Each pause is charged to all three. Growth stops first to walk the whole heap, so that it can
  // go on with the cheap walks, and then altogether, to leave something for rests and teardown.
  Budget whole_budget_;
  Budget running_budget_;
  Budget whole_walk_budget_;
  Budget detail_budget_{30 * kMillisecond, 0.002};  // Past it, growth is followed in larger steps.
  absl::flat_hash_map<recording::StackId, Site> sites_;
  Nanoseconds started_ = platform::Now();
  uint64_t live_ = 0;
  uint64_t unseen_ = 0;  // In blocks that are younger than the last snapshot.
  uint64_t growth_ = 0;  // Of all sites. A training step's is zero after the first.
  uint64_t least_step_ = context_.options.min_finding / 2;
  uint64_t high_mark_ = 0;
  uint64_t beyond_reach_ = 0;  // Bytes that even the whole heap did not lead to.
  Nanoseconds last_ = 0;
  Nanoseconds last_rest_ = 0;
  Nanoseconds last_whole_ = 0;
  Nanoseconds quiet_until_ = 0;  // Until then, a running program is stopped only if it has doubled.

  uint32_t rest_count_ = 0;
  uint32_t whole_count_ = 0;
  bool follow_up_ = false;
  bool over_budget_ = false;

  std::optional<platform::MemoryLimits> limits_;
  std::optional<platform::MemoryLimit> pressure_;  // Until its snapshot is taken.
  uint64_t room_at_snapshot_ = UINT64_MAX;
  uint64_t live_at_limit_look_ = 0;  // Or at the time below, whichever comes first.
  Nanoseconds next_limit_look_ = 0;
};

}  // namespace whoholds::tracker
