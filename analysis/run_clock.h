// Turns the times of recordings into seconds since the run began.
#pragma once

#include <map>
#include <string>

#include "analysis/graph.h"
#include "analysis/words.h"

namespace whoholds::analysis {

// Each host has a clock of its own, so each counts from its first process.
class RunClock {
 public:
  explicit RunClock(const Graph& graph) {
    for (const Recording* image : graph.images()) {
      starts_.try_emplace(image->host, image->header.started);
    }
  }

  double SecondsOf(const Recording& image, uint64_t time) const {
    return Seconds(Excess(time, starts_.at(image.host)));
  }

 private:
  std::map<std::string, uint64_t> starts_;
};

}  // namespace whoholds::analysis
