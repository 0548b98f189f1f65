// The one owner of a process's budget for optional work. It reads no clock.
//
// Each job has a limit. A tenth of that is set aside for the job alone, so that no other can starve
// it. The rest of the budget is common: first come, first served.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "recording/effort/jobs.h"
#include "recording/options/options.h"

namespace whoholds::recording {

// What the launcher repeats while the program runs. None of it is ever left out, but each waits so
// many times as long as it last took, and so keeps to a small share of one core.
enum class Chore : uint16_t {
  kUrgentSweep = 4,
  kLiveChange = 8,
  kWarning = 20,
  kLiveView = 50,
  kPoll = 100,
  kSweep = 100,
  kPruning = 200,
  kSaving = 500,
  kLoneSweep = 1000,
};

constexpr Nanoseconds WaitAfter(Chore chore, Nanoseconds took) {
  return static_cast<uint64_t>(chore) * took;
}

class Governor {
 public:
  // Puts a record where the report will find it, and returns that place.
  using Keep = std::function<EffortRecord*(const EffortRecord&)>;

  // `off` is about snapshots alone, so it leaves the other jobs the default budget.
  Governor(PauseBudget budget, Side side, Keep keep);

  // The budget grows as the run does.
  void SetRunTime(Nanoseconds time) { run_time_ = time; }

  // Whether the job may run now. A refusal is recorded, with the bytes that the run was about, so
  // ask only for work that is wanted.
  bool Allows(Job job, const Work& expected = {}, uint64_t bytes = 0);
  bool HasRoom(Job job) const { return RoomFor(job) > 0; }
  // For a run that has begun and can stop half way: how much it has used of what it may, where 1 is
  // all. Only here does elapsed time count: it caps a single pause on a machine that is far slower
  // than the prices assume. Work that is no job's has that cap alone.
  double ShareUsed(std::optional<Job> job, const Work& done, Nanoseconds pause) const;
  // Records that a run left a part of its work undone.
  void NoteCut(Job job);

  void Charge(Job job, const Work& work, Nanoseconds elapsed);

 private:
  struct Account {
    Nanoseconds spent = 0;
    EffortRecord* record = nullptr;
  };

  Nanoseconds LimitOf(const JobSpec& spec) const;
  // The most that one run of the job may cost now.
  Nanoseconds RoomFor(Job job) const;
  EffortRecord& RecordOf(Job job);
  bool Refuse(Job job, uint64_t bytes);

  PauseBudget budget_;
  Side side_;
  Keep keep_;
  Nanoseconds run_time_ = 0;
  std::array<Account, kJobs.size()> accounts_{};
};

}  // namespace whoholds::recording
