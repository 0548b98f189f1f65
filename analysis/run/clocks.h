// Puts the times of all trees on one axis.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "analysis/run/trees.h"

namespace whoholds::analysis {

// Hosts have a clock each. Where the launchers noted the time of day, that lines them up; elsewhere
// the trees are taken to have started together.
class Clocks {
 public:
  explicit Clocks(const Trees& trees) {
    std::map<std::string, uint64_t> starts;
    uint64_t first_by_wall = UINT64_MAX;
    for (const Tree& tree : trees.all()) {
      const uint64_t start = StartOf(tree).count();
      uint64_t& earliest = starts.try_emplace(tree.host, start).first->second;
      earliest = std::min(earliest, start);
      if (tree.file != nullptr)
        first_by_wall = std::min(first_by_wall, start + tree.record.wall_offset);
    }
    for (const Tree& tree : trees.all()) {
      zeros_[&tree] =
          tree.file != nullptr ? first_by_wall - tree.record.wall_offset : starts[tree.host];
    }
  }

  // What the tree's clock would have read, had it read zero when the job began. That may be before
  // a host's boot, so the sums wrap.
  MachineTime Aligned(const Tree& tree, MachineTime time) const {
    return MachineTime(std::max(time, StartOf(tree)).count() - zeros_.at(&tree));
  }

  Samples Aligned(const Tree& tree, Samples samples) const {
    for (auto& sample : samples) sample.time = Aligned(tree, sample.time);
    return samples;
  }

  // The other way round: what the tree's clock read at that time of the job.
  MachineTime TimeIn(const Tree& tree, double seconds) const {
    return MachineTime(static_cast<uint64_t>(std::llround(seconds * 1e9)) + zeros_.at(&tree));
  }

 private:
  static MachineTime StartOf(const Tree& tree) {
    return tree.file != nullptr ? tree.record.started : tree.images.front()->header.started;
  }

  std::map<const Tree*, uint64_t> zeros_;
};

}  // namespace whoholds::analysis
