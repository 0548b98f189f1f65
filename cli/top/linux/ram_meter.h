// The RAM of a run in progress, read from outside at each glance.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "report/text/live_screen.h"

namespace whoholds::cli {

class RamMeter {
 public:
  // The run's own timeline is saved too seldom to go on with, so `earlier` is only the start.
  explicit RamMeter(report::LiveView::Pool earlier) : pool_(std::move(earlier)) {}

  // `peak` is the highest that the run has recorded.
  const report::LiveView::Pool& Add(double seconds, uint64_t peak,
                                    std::span<const report::LiveView::Member> processes);

 private:
  uint64_t Total(std::span<const report::LiveView::Member> processes);

  report::LiveView::Pool pool_;
  // What the sum of RSS counts more than once, and of which processes.
  uint64_t overlap_ = 0;
  std::vector<int64_t> overlap_of_;
  absl::Time overlap_until_;
};

}  // namespace whoholds::cli
