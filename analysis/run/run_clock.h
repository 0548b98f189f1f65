// Turns the tracker's times into those of the report's timeline: seconds since the run began.
#pragma once

#include <map>
#include <vector>

#include "analysis/run/clocks.h"
#include "analysis/run/run.h"
#include "analysis/run/trees.h"
#include "recording/format/history_format.h"

namespace whoholds::analysis {

class RunClock {
 public:
  explicit RunClock(const Run& run);

  double SecondsOf(const Recording& image, uint64_t time) const;

 private:
  Trees trees_;
  Clocks clocks_;
  std::map<const Recording*, std::vector<recording::LagStep>> lags_;
};

}  // namespace whoholds::analysis
