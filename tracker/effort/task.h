// Long work, for the length of a scope. The program's clock stands still meanwhile.
#pragma once

#include <optional>

#include "recording/effort/jobs.h"
#include "tracker/effort/machine.h"

namespace whoholds::tracker {

using recording::Job;
using recording::Work;

struct Context;

class Task {
 public:
  // Work that the governor has allowed names its job, which is charged at the end. Work that is not
  // optional names none, and counts as part of any task around it.
  explicit Task(Context& context, std::optional<Job> job = std::nullopt);
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task();

  // For what passes no MemoryReader, which counts its own.
  void Count(const Work& work);
  // So far, without what inner tasks were charged.
  const Work& work() const;
  Nanoseconds elapsed() const;

  // For work that can stop half way. Once false it stays so, and the governor has recorded it.
  bool MayGoOn();
  // For work that plans ahead: how much of what it may do will be used once `ahead` is done too,
  // where 1 is all. Zero for work that has no limit.
  double ShareUsed(const Work& ahead = {});
  // Such work calls this when it leaves something out.
  void CutShort();
  bool was_cut_short() const { return cut_short_; }

  // For work that takes much memory however little it does. Other work need not say so.
  void UseScratch();
  // Call it when the work has the most in hand.
  void MeasureScratch();

  // For work that no budget may refuse, but that nobody asked for. A cut is recorded as the job's.
  void LimitToOnePause(Job job) { stands_for_ = job; }

  // For work whose worth shows only in its result.
  void ChargeTo(Job job) { job_ = job; }

 private:
  Context& context_;
  std::optional<Job> job_;
  std::optional<Job> stands_for_;
  MachineTime began_;
  Work outer_work_;
  Nanoseconds time_in_earlier_jobs_;
  bool cut_short_ = false;
};

}  // namespace whoholds::tracker
