#include "analysis/run/run_clock.h"

#include <algorithm>

#include "analysis/words.h"

namespace whoholds::analysis {

RunClock::RunClock(const Run& run) : trees_(run), clocks_(trees_) {
  for (const Recording* image : run.images()) {
    std::vector<recording::LagStep>& steps = lags_[image];
    for (const auto& [record, tail] : image->All<recording::LagRecord>()) {
      steps.assign(record.steps.begin(),
                   record.steps.begin() + std::min<uint64_t>(record.count, record.steps.size()));
    }
    std::ranges::stable_sort(steps, {}, &recording::LagStep::time);
  }
}

double RunClock::SecondsOf(const Recording& image, uint64_t time) const {
  const std::vector<recording::LagStep>& steps = lags_.at(&image);
  const auto next = std::ranges::upper_bound(steps, time, {}, &recording::LagStep::time);
  const uint64_t lag = next == steps.begin() ? 0 : std::prev(next)->lag;
  return Seconds(clocks_.Since(trees_.TreeOf(image), time + lag));
}

}  // namespace whoholds::analysis
