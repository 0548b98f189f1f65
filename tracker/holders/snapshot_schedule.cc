#include "tracker/holders/snapshot_schedule.h"

#include "platform/exclusive.h"
#include "platform/kernel_files.h"

namespace whoholds::tracker {
namespace {

using recording::Moment;

// After this many rests, each waits for the run to grow by a quarter.
constexpr uint32_t kFreeSnapshots = 12;

// A walk of more objects than this is followed by a quiet time, so many times its own length.
constexpr uint64_t kLargeHeap = 100'000;
constexpr uint64_t kQuietFactor = 50;

// Bytes of growth that make a pause worth taking, where they are less than a finding.
constexpr uint64_t kGrowthPerNanosecond = 2;

Budget Quarters(const Context& context, int count) {
  const auto& whole = context.options.snapshot_budget;
  return {whole.nanoseconds / 4 * count, whole.Share() / 4 * count};
}

}  // namespace

SnapshotSchedule::SnapshotSchedule(Context& context)
    : context_(context),
      whole_budget_(Quarters(context, 4)),
      running_budget_(Quarters(context, 3)),
      whole_walk_budget_(Quarters(context, 2)) {}

void SnapshotSchedule::OnAdded(recording::StackId stack, uint64_t bytes) {
  Site& site = sites_[stack];
  growth_ -= site.Growth();
  site.live += bytes;
  growth_ += site.Growth();
  live_ += bytes;
  unseen_ += bytes;
}

void SnapshotSchedule::OnRemoved(recording::StackId stack, uint64_t bytes, Nanoseconds born) {
  Site& site = sites_[stack];
  growth_ -= site.Growth();
  site.live -= bytes;
  growth_ += site.Growth();
  live_ -= bytes;
  if (born > last_) unseen_ = SaturatingSub(unseen_, bytes);
}

bool SnapshotSchedule::IsSpacedOut(Nanoseconds now, uint32_t taken, Nanoseconds last) const {
  return taken < kFreeSnapshots ||
         now >= last + std::max(kLasting, SaturatingSub(now, started_) / 4);
}

bool SnapshotSchedule::Afford(Moment moment) {
  const bool running = moment == Moment::kGrowth || moment == Moment::kPlateau;
  const bool available = (running ? running_budget_ : whole_budget_).Available();
  over_budget_ |= !available;
  return available;
}

// At four fifths of a limit, and then each time the room halves. The kill gives no warning.
bool SnapshotSchedule::IsNearLimit() {
  if (pressure_) return true;
  if (context_.options.snapshot_budget.IsOff() ||
      (live_ < live_at_limit_look_ &&
       context_.clock.Recent() + context_.clock.paused() < next_limit_look_)) {
    return false;
  }
  platform::MemoryLimit limit;
  platform::ShareOwnDescriptors([&] {
    if (!limits_) limits_.emplace(platform::ReadKernelFile);
    limit = limits_->Tightest(platform::ReadKernelFile);
  });
  const uint64_t mark = std::min(limit.limit / 5, room_at_snapshot_ / 2);
  const uint64_t margin = limit.limit == 0 ? 64 * kGiB : SaturatingSub(limit.Room(), mark);
  live_at_limit_look_ = live_ + std::max(margin / 2, kMiB);
  // Memory fills at about a byte a nanosecond.
  next_limit_look_ = platform::Now() + std::clamp(margin, 50 * kMillisecond, 2 * kSecond);
  if (limit.limit != 0 && limit.Room() < mark) pressure_ = limit;
  return pressure_.has_value();
}

std::optional<Moment> SnapshotSchedule::Due() {
  if (!IsWorthWatching() || live_ == 0) return std::nullopt;
  if (IsNearLimit()) return Moment::kGrowth;
  const Nanoseconds now = context_.clock.Recent();
  if (now < quiet_until_ && live_ < 2 * high_mark_) return std::nullopt;
  uint64_t step = std::max({least_step_, live_ / 16, context_.options.min_size});
  const bool in_detail = std::max(growth_, unseen_) < step || detail_budget_.Available();
  if (!in_detail) step = std::max({step, context_.options.min_finding, live_ / 8});
  std::optional<Moment> due;
  if (growth_ >= step && (growth_ >= live_ / 3 || in_detail)) {
    due = Moment::kGrowth;
  } else if (follow_up_ && now >= last_ + kLasting) {
    due = Moment::kPlateau;
  } else if (live_ >= high_mark_ + step ? now >= last_ + kLasting
                                        : unseen_ >= step && now >= last_ + kSecond &&
                                              IsSpacedOut(now, kFreeSnapshots, last_)) {
    due = Moment::kGrowth;
  }
  return due && Afford(*due) ? due : std::nullopt;
}

bool SnapshotSchedule::Wants(Moment moment) {
  if (!IsWorthWatching() || live_ == 0) return false;
  const bool is_news =
      moment != Moment::kSleep || IsSpacedOut(context_.clock.Now(), rest_count_, last_rest_);
  return is_news && Afford(moment);
}

bool SnapshotSchedule::WantsWholeHeap(Moment moment, uint64_t reached, bool has_doubts) {
  const uint64_t missing = SaturatingSub(live_, reached + beyond_reach_);
  // A whole walk takes memory of its own, which must not be what calls the killer.
  if (pressure_) return missing >= live_ / 4 && pressure_->Room() >= 32 * kMiB;
  if (moment == Moment::kSleep || moment == Moment::kTeardown) {
    return has_doubts || missing >= context_.options.min_finding / 2 ||
           (moment == Moment::kTeardown && beyond_reach_ > 0);
  }
  // While the program runs, temporaries explain most doubts, and a whole walk costs far more.
  if (!whole_walk_budget_.Available()) return false;
  const uint32_t doublings = std::min(whole_count_, 16U);
  const uint64_t much = std::max(4 * context_.options.min_finding << doublings, live_ / 4);
  const bool is_rare =
      context_.clock.Now() >= std::max(last_whole_, started_) + (20 * kSecond << doublings);
  return (moment == Moment::kPlateau && missing >= much) ||
         (is_rare && (has_doubts || missing >= context_.options.min_finding));
}

void SnapshotSchedule::Walked(uint64_t objects, Nanoseconds pause) {
  quiet_until_ = objects > kLargeHeap ? context_.clock.Now() + (kQuietFactor * pause) : 0;
}

void SnapshotSchedule::Taken(Moment moment, Nanoseconds pause, bool whole_heap, uint64_t reached) {
  whole_budget_.Spend(pause);
  running_budget_.Spend(pause);
  whole_walk_budget_.Spend(pause);
  if (!whole_heap) {
    detail_budget_.Spend(pause);
    const uint64_t finding = context_.options.min_finding;
    least_step_ = std::clamp(pause * kGrowthPerNanosecond, finding / 2, finding);
  }
  last_ = context_.clock.Now();
  follow_up_ = moment == Moment::kGrowth && live_ > high_mark_;
  if (pressure_) {
    room_at_snapshot_ = pressure_->Room();
    context_.writer.Append(recording::NoteRecord{.observed = 1},
                           std::string("memory limit") + '\0' + "a snapshot was taken at " +
                               std::to_string(pressure_->used / kMiB) + " of the " +
                               (pressure_->is_cgroup ? "cgroup's " : "machine's ") +
                               std::to_string(pressure_->limit / kMiB) + " MiB");
    pressure_.reset();
  }
  if (moment == Moment::kSleep) {
    ++rest_count_;
    last_rest_ = last_;
  }
  if (whole_heap) {
    ++whole_count_;
    last_whole_ = last_;
    beyond_reach_ = SaturatingSub(live_, reached);
  }
  beyond_reach_ = std::min(beyond_reach_, SaturatingSub(live_, reached));
  high_mark_ = std::max(high_mark_, live_);
  for (auto& [stack, site] : sites_) site.most_seen = std::max(site.most_seen, site.live);
  unseen_ = growth_ = 0;
}

}  // namespace whoholds::tracker
