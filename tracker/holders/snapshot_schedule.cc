#include "tracker/holders/snapshot_schedule.h"

#include <algorithm>
#include <bit>
#include <string>

namespace whoholds::tracker {
namespace {

using recording::Moment;

// A script sleeps a few times, and each may show something else. A server sleeps without end.
constexpr uint32_t kUnspacedSleeps = 12;
// A search for the largest batch that fits is refused several times, and the report is of the last.
constexpr uint64_t kUnspacedRefusals = 16;
// After a walk of this many objects, and for so many times its cost, any growth short of a doubling
// counts as small.
constexpr uint64_t kLargeHeap = 100'000;
constexpr uint64_t kCostlyFactor = 50;
// Growth of less than a finding is followed only while a snapshot costs less than this.
constexpr Nanoseconds kCostOfCheapSnapshot = 4 * kMillisecond;
// With less room than this, a snapshot that is sure to be cut short is not begun.
constexpr Work kLeastUsefulWalk{.objects = 200'000};
// A running program's whole heap is walked this often at first, and then half as often each time.
constexpr Nanoseconds kFirstWholeHeapInterval = 20 * kSecond;

bool IsRunning(Moment moment) { return moment == Moment::kGrowth || moment == Moment::kPlateau; }

}  // namespace

void SnapshotSchedule::OnAdded(StackId stack, uint64_t bytes) {
  Site& site = sites_[stack];
  growth_ -= site.Growth();
  site.live += bytes;
  growth_ += site.Growth();
  live_ += bytes;
  unseen_ += bytes;
}

void SnapshotSchedule::OnRemoved(StackId stack, uint64_t bytes, ProgramTime born) {
  Site& site = sites_[stack];
  WHOHOLDS_ASSERT(site.live >= bytes);
  growth_ -= site.Growth();
  site.live -= bytes;
  growth_ += site.Growth();
  live_ -= bytes;
  if (born > last_) unseen_ = SaturatingSub(unseen_, bytes);
}

void SnapshotSchedule::Demand(uint64_t occurrence) {
  is_demanded_ |= std::has_single_bit(occurrence);
}

void SnapshotSchedule::OnRefusal(uint64_t occurrence) {
  was_refused_ |= occurrence <= kUnspacedRefusals || std::has_single_bit(occurrence);
}

bool SnapshotSchedule::HasRunGrownSince(ProgramTime then, ProgramTime now) const {
  return now >= then + std::max(kLasting, now.Since(context_.opened) / 4);
}

// The OOM killer gives no warning. So a snapshot is taken at four fifths of the tightest limit, and
// then each time the room halves.
bool SnapshotSchedule::IsNearLimit() {
  if (pressure_) return true;
  const MachineTime now = context_.clock.RecentOnMachine();
  if (live_ < read_limit_at_bytes_ && now < read_limit_at_time_) return false;
  const platform::MemoryLimit limit = context_.machine.TightestLimit();
  const uint64_t mark = std::min(limit.limit / 5, room_at_snapshot_ / 2);
  const uint64_t margin = limit.limit == 0 ? 64 * kGiB : SaturatingSub(limit.Room(), mark);
  read_limit_at_bytes_ = live_ + std::max(margin / 2, kMiB);
  // Memory fills at about a byte a nanosecond.
  read_limit_at_time_ = now + std::clamp(margin, 50 * kMillisecond, 2 * kSecond);
  if (limit.limit != 0 && limit.Room() < mark) pressure_ = limit;
  return pressure_.has_value();
}

// Some stacks hold more than any snapshot saw; or more is alive than ever; or much has been
// replaced, and the last snapshot is old.
bool SnapshotSchedule::HasGrownBy(uint64_t step, uint64_t least_growth, ProgramTime now) const {
  if (growth_ >= std::max(step, least_growth)) return true;
  if (follow_up_) return false;  // That one comes first.
  if (live_ >= high_mark_ + step) return now >= last_ + kLasting;
  return unseen_ >= step && now >= last_ + kSecond && HasRunGrownSince(last_, now);
}

// A walk that could be finished waits for room to finish again. One that could not, and the last
// one, have nothing to wait for, and take what there is.
Work SnapshotSchedule::ExpectedOf(Job job) const {
  // One after small growth is not worth a cut, and a walk needs room to spare to be sure of none.
  if (job == Job::kFineSnapshot) return (Work(users_walk_) += users_walk_) += users_walk_;
  const bool takes_any = was_users_walk_cut_ || job == Job::kLastSnapshot;
  return takes_any && CostOf(users_walk_) > CostOf(kLeastUsefulWalk) ? kLeastUsefulWalk
                                                                     : users_walk_;
}

bool SnapshotSchedule::MayRun(Job job, ProgramTime now, ProgramTime& retry_at) {
  if (now < retry_at) return false;
  if (context_.governor.Allows(job, ExpectedOf(job), unseen_)) return true;
  retry_at = now + kLasting;
  return false;
}

std::optional<SnapshotRequest> SnapshotSchedule::Due() {
  if (!context_.MayWalkObjects()) return std::nullopt;
  const SnapshotRequest urgent{
      .moment = Moment::kGrowth, .is_urgent = true, .at_refusal = was_refused_};
  if (is_demanded_ || was_refused_) return urgent;
  if (!IsWorthWatching() || live_ == 0) return std::nullopt;
  if (IsNearLimit()) return urgent;
  const ProgramTime now = context_.clock.Recent();

  // Large steps are enough for the holders of a peak. Small ones also catch a brief pile-up, and
  // are the first to go when the budget runs short.
  const uint64_t finding = context_.options.min_finding;
  const uint64_t large = std::max({finding, live_ / 8, context_.options.min_size});
  const uint64_t least = CostOf(users_walk_) < kCostOfCheapSnapshot ? finding / 2 : finding;
  const uint64_t small = std::max({least, live_ / 16, context_.options.min_size});
  const bool is_soon_after_costly = now < costly_until_ && live_ < 2 * high_mark_;
  std::optional<Moment> moment;
  if (!is_soon_after_costly && HasGrownBy(large, live_ / 3, now)) {
    moment = Moment::kGrowth;
  } else if (HasGrownBy(small, 0, now) && MayRun(Job::kFineSnapshot, now, retry_fine_at_)) {
    return SnapshotRequest{Moment::kGrowth, Job::kFineSnapshot};
  } else if (!is_soon_after_costly && follow_up_ && now >= last_ + kLasting) {
    moment = Moment::kPlateau;
  }
  if (!moment || !MayRun(Job::kGrowthSnapshot, now, retry_growth_at_)) return std::nullopt;
  return SnapshotRequest{*moment, Job::kGrowthSnapshot};
}

std::optional<SnapshotRequest> SnapshotSchedule::WantedAt(Moment moment) {
  if (!context_.MayWalkObjects() || !IsWorthWatching() || live_ == 0) return std::nullopt;
  if (moment == Moment::kSleep && sleep_count_ >= kUnspacedSleeps &&
      !HasRunGrownSince(last_sleep_, context_.clock.Now())) {
    return std::nullopt;
  }
  const Job job = IsRunning(moment)          ? Job::kGrowthSnapshot
                  : moment == Moment::kSleep ? Job::kSleepSnapshot
                                             : Job::kLastSnapshot;
  if (!context_.governor.Allows(job, ExpectedOf(job), unseen_)) return std::nullopt;
  return SnapshotRequest{moment, job};
}

bool SnapshotSchedule::NeedsWholeHeap(Moment moment, const Walk& walk) const {
  const uint64_t finding = context_.options.min_finding;
  const uint64_t missing = SaturatingSub(live_, walk.reached_bytes + beyond_reach_);
  // A whole walk takes memory of its own, which must not be what calls the killer.
  if (pressure_) return missing >= live_ / 4 && pressure_->Room() >= 32 * kMiB;
  if (!IsRunning(moment)) {
    return walk.has_unexplained_references || missing >= finding / 2 ||
           (moment == Moment::kTeardown && beyond_reach_ > 0);
  }
  // In the middle of a step, temporaries explain most of what is missing. So it must be much, and
  // twice as much after each whole walk, or a long time must have passed.
  const uint32_t doublings = std::min(whole_count_, 16U);
  if (moment == Moment::kPlateau && missing >= std::max(4 * finding << doublings, live_ / 4))
    return true;
  return context_.clock.Recent() >= last_whole_ + (kFirstWholeHeapInterval << doublings) &&
         (walk.has_unexplained_references || missing >= finding);
}

std::optional<SnapshotRequest> SnapshotSchedule::AfterUsersObjects(const SnapshotRequest& request,
                                                                   const Walk& walk) {
  users_walk_ = walk.work;
  was_users_walk_cut_ = walk.cut_short;
  costly_until_ = walk.work.objects > kLargeHeap || walk.cut_short
                      ? context_.clock.Now() + (kCostlyFactor * CostOf(walk.work))
                      : ProgramTime();
  if (walk.cut_short || !NeedsWholeHeap(request.moment, walk)) return std::nullopt;

  SnapshotRequest whole{request.moment, request.job, true};
  if (IsRunning(request.moment) && !pressure_) whole.job = Job::kWholeHeap;
  const Work& expected = CostOf(whole_walk_) > CostOf(users_walk_) ? whole_walk_ : users_walk_;
  const uint64_t missing = SaturatingSub(live_, walk.reached_bytes);
  if (whole.job && !context_.governor.Allows(*whole.job, expected, missing)) return std::nullopt;
  return whole;
}

void SnapshotSchedule::Taken(const SnapshotRequest& request, const Walk& walk) {
  last_ = context_.clock.Now();
  is_demanded_ = was_refused_ = false;
  // Other stacks than before may bring memory back to its old high, and then stay.
  const bool is_high_anew =
      live_ + (live_ / 8) > high_mark_ && growth_ >= context_.options.min_finding / 2;
  follow_up_ = request.moment == Moment::kGrowth && (live_ > high_mark_ || is_high_anew);
  if (pressure_) {
    room_at_snapshot_ = pressure_->Room();
    context_.Note("memory limit", true,
                  "a snapshot was taken at " + std::to_string(pressure_->used / kMiB) + " of the " +
                      (pressure_->is_cgroup ? "cgroup's " : "machine's ") +
                      std::to_string(pressure_->limit / kMiB) + " MiB");
    pressure_.reset();
  }
  if (request.moment == Moment::kSleep) {
    ++sleep_count_;
    last_sleep_ = last_;
  }
  const uint64_t missing = SaturatingSub(live_, walk.reached_bytes);
  beyond_reach_ =
      request.whole_heap && !walk.cut_short ? missing : std::min(beyond_reach_, missing);
  if (request.whole_heap) {
    ++whole_count_;
    last_whole_ = last_;
    whole_walk_ = walk.work;
  }
  high_mark_ = std::max(high_mark_, live_);
  for (auto& [stack, site] : sites_) site.most_seen = std::max(site.most_seen, site.live);
  unseen_ = growth_ = 0;
}

}  // namespace whoholds::tracker
