#include "recording/effort/governor.h"

#include <algorithm>
#include <utility>

namespace whoholds::recording {
namespace {

constexpr uint64_t kOwnPart = 10;  // One in this many of a job's limit is set aside for it.
// A large program needs large runs, or it would get none. The job then waits until its limit has
// caught up. A run that reads all memory may take three quarters of what is common.
constexpr uint64_t kLargestRun = 3;  // Times the limit.

constexpr bool OwnPartsFit() {
  double allowance = 0;
  double share = 0;
  for (const JobSpec& spec : kJobs) {
    allowance += spec.of_allowance;
    share += spec.of_share;
  }
  return std::max(allowance, share) < kOwnPart;
}
static_assert(OwnPartsFit(), "what is set aside must be less than the budget");

}  // namespace

Governor::Governor(PauseBudget budget, Side side, Keep keep)
    : budget_(budget.IsOff() ? PauseBudget{} : budget), side_(side), keep_(std::move(keep)) {}

Nanoseconds Governor::LimitOf(const JobSpec& spec) const {
  return static_cast<Nanoseconds>(
      (spec.of_allowance * static_cast<double>(budget_.nanoseconds)) +
      (spec.of_share * budget_.Share() * static_cast<double>(run_time_)));
}

Nanoseconds Governor::RoomFor(Job job) const {
  const Nanoseconds limit = LimitOf(*FindJob(job));
  const Nanoseconds spent = accounts_[static_cast<size_t>(job)].spent;
  if (spent >= limit) return 0;

  Nanoseconds common = LimitOf({.of_allowance = 1, .of_share = 1});
  for (const JobSpec& spec : kJobs) {
    if (spec.side != side_) continue;
    const Nanoseconds taken = accounts_[static_cast<size_t>(spec.job)].spent;
    common = SaturatingSub(common, std::max(taken, LimitOf(spec) / kOwnPart));
  }
  const Nanoseconds largest =
      std::max(kLargestRun * limit, ReadsAllMemory(job) ? common * 3 / 4 : 0);
  return std::min(SaturatingSub(limit / kOwnPart, spent) + common, largest);
}

bool Governor::Allows(Job job, const Work& expected, uint64_t bytes) {
  return CostOf(expected) < RoomFor(job) || Refuse(job, bytes);
}

double Governor::ShareUsed(std::optional<Job> job, const Work& done, Nanoseconds pause) const {
  const auto share = [](Nanoseconds part, Nanoseconds whole) {
    return part < whole ? static_cast<double>(part) / static_cast<double>(whole) : 1.0;
  };
  const Nanoseconds longest_pause = std::max(budget_.nanoseconds, platform::kSecond);
  return std::max(share(CostOf(done), job ? RoomFor(*job) : longest_pause),
                  share(pause, longest_pause));
}

void Governor::NoteCut(Job job) {
  Refuse(job, 0);
  ++RecordOf(job).cuts;
}

void Governor::Charge(Job job, const Work& work, Nanoseconds elapsed) {
  EffortRecord& record = RecordOf(job);
  ++record.runs;
  record.work += work;
  record.cost = accounts_[static_cast<size_t>(job)].spent += CostOf(work);
  record.elapsed += elapsed;
}

EffortRecord& Governor::RecordOf(Job job) {
  EffortRecord*& record = accounts_[static_cast<size_t>(job)].record;
  if (record == nullptr) record = keep_({.job = job});
  return *record;
}

bool Governor::Refuse(Job job, uint64_t bytes) {
  EffortRecord& record = RecordOf(job);
  ++record.refusals;
  const auto total = [&](const PauseBudget& budget) {
    return static_cast<double>(budget.nanoseconds) +
           (budget.Share() * static_cast<double>(run_time_));
  };
  if (total(budget_) < total(PauseBudget{})) record.is_starved = 1;
  record.most_bytes_refused = std::max(record.most_bytes_refused, bytes);
  return false;
}

}  // namespace whoholds::recording
