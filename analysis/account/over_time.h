// The sums of each sort of memory through a run, from the tallies of its processes.
#pragma once

#include <optional>
#include <vector>

#include "analysis/run/run_clock.h"
#include "recording/format/account_format.h"

namespace whoholds::analysis {

// Processes go by their index among the run's images, and times are seconds since the run began.
class SortHistory {
 public:
  SortHistory(const Run& run, const RunClock& clock);

  std::vector<size_t> LivingAt(double seconds) const;

  // The tally that stands for the process at that time, unless it is the one at `own_peak`.
  std::optional<recording::BytesBySort> OtherThanPeak(size_t process, double seconds,
                                                      double own_peak) const;

  // Divides each sample among the sorts. The report must have its account.
  void AddToTimeline(Report& report) const;

 private:
  struct Point {
    double seconds = 0;
    recording::SortSample sample;
  };
  struct Life {
    double begin = 0;
    double end = 0;
    std::vector<Point> points;
  };

  static recording::BytesBySort Between(const Life& life, double seconds);

  std::vector<Life> lives_;
};

}  // namespace whoholds::analysis
