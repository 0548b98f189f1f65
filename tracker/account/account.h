// Decides when to tally the process's memory, and keeps the tally at the peak up to date.
//
// A tally is cheap, and follows each new high. Two things that it rests on are not: the survey of
// the address space, and the walk through malloc's heaps. While memory rises they are redone only
// when much is unexplained. Otherwise they wait until the peak is about to end, and then correct
// its tally.
#pragma once

#include <cstdint>
#include <optional>

#include "tracker/account/arena_log.h"
#include "tracker/account/course_log.h"
#include "tracker/account/tally.h"
#include "tracker/peak/peak_meter.h"

namespace whoholds::tracker {

class Account {
 public:
  explicit Account(Core& core);

  void AfterReading(const PeakMeter::Reading& reading);
  void OnAdded(uint64_t bytes);
  void BeforeFall(uint64_t bytes);
  // These two are for a block that is in no table.
  void OnLine(StackId stack) { course_.OnStack(stack); }
  void OnCameAndWent(uint64_t bytes) { course_.OnAllocated(bytes); }
  // The process may end, or stay as it is for long.
  void Settle();
  // The same, while other processes may go on to make the peak of the whole tree.
  void BeforeWaiting();
  void OnEnd();
  // The user wants to know where the memory is now.
  void TallyAtAnyCost();

  void OnFreed(const Block& heap_block) { former_.Add(heap_block); }
  // For the first time.
  void OnUsedByBackward(const Block& block);

  // A pool has grown, and is charged to the next stack that has a line of the program's.
  bool WantsLine() const { return wants_line_; }
  void OnStack(StackId line);

 private:
  struct State {
    recording::TallyState tally;
    Measured measured;
    PoolGrowth pools;
  };
  // What the kernel counts beyond the shares.
  struct Unexplained {
    int64_t private_bytes = 0;
    int64_t file = 0;
  };
  enum class Care : uint8_t { kQuick, kThorough, kAtAnyCost };

  void TallyIfAllowed(recording::Job job = recording::Job::kTally);
  void Tally(const platform::ProcessMemory& memory, bool is_high, Care care);
  // Redoes whichever of the survey and the walk is out of date for that state.
  void Correct(State& state, Care care);
  bool IsSurveyStale(const State& state, Care care) const;
  bool IsWalkStale(const State& state, Care care) const;
  Shares SharesOf(const State& state) const;
  Unexplained UnexplainedIn(const State& state) const;
  void KeepAsPeak(State state);
  void WritePeak(const State& state);
  uint64_t Tolerance(const State& state) const;

  Core& core_;
  Context& context_;
  ShareLog log_;
  CourseLog course_;
  ArenaLog arenas_;
  Pages pages_;
  ShareKey freed_;

  Survey survey_;
  bool has_survey_ = false;
  Unexplained at_survey_;
  std::optional<MallocHeap::Walk> walk_;
  std::optional<uint64_t> sampled_at_walk_;  // Also after one that failed.
  FormerBlocks former_;
  PoolGrowth pools_;
  bool wants_line_ = false;
  bool was_asked_ = false;

  std::optional<State> peak_;
  uint64_t most_unshared_ = 0;
  bool is_settled_ = true;
  uint64_t fallen_ = 0;  // Since the tally at the peak.
  uint64_t fallen_since_latest_ = 0;
  uint64_t private_at_fork_ = 0;
  uint64_t private_at_tally_ = 0;
  ProgramTime tallied_at_;
};

}  // namespace whoholds::tracker
