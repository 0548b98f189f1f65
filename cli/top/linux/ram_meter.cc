#include "cli/top/linux/ram_meter.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "cli/processes.h"
#include "cli/system.h"
#include "recording/effort/governor.h"

namespace whoholds::cli {

const report::LiveView::Pool& RamMeter::Add(double seconds, uint64_t peak,
                                            std::span<const report::LiveView::Member> processes) {
  constexpr size_t kMostPoints = 4096;
  auto& course = pool_.course;
  course.emplace_back(seconds, pool_.now = Total(processes));
  pool_.peak = std::max({pool_.peak, pool_.now, peak});
  if (course.size() < kMostPoints) return pool_;
  // The highest of each stretch of time stays, and the stretches are fewer than half the points.
  const auto stretch_of = [&](const auto& point) {
    return static_cast<size_t>(point.first / seconds * (kMostPoints / 2.0));
  };
  for (const auto& point : std::exchange(course, {})) {
    if (course.empty() || stretch_of(course.back()) != stretch_of(point)) course.push_back(point);
    course.back().second = std::max(course.back().second, point.second);
  }
  return pool_;
}

// Asking for PSS holds a process up, so that is done seldom, and RSS does in between.
uint64_t RamMeter::Total(std::span<const report::LiveView::Member> processes) {
  uint64_t resident = 0;
  std::vector<int64_t> pids;
  for (const auto& process : processes) {
    resident += process.resident;
    pids.push_back(process.pid);
  }
  if (pids.size() == 1) return resident;
  if (std::exchange(overlap_of_, pids) != pids || absl::Now() >= overlap_until_) {
    const uint64_t began = ThreadTime();
    overlap_ = 0;
    for (const auto& process : processes) {
      if (const auto shares = ReadShares(static_cast<Pid>(process.pid)))
        overlap_ += SaturatingSub(process.resident, recording::Sum(shares->pss));
    }
    overlap_until_ =
        absl::Now() + absl::Nanoseconds(WaitAfter(recording::Chore::kSaving, ThreadTime() - began));
  }
  return SaturatingSub(resident, overlap_);
}

}  // namespace whoholds::cli
