// Turns the tracker's times into those of the report's timeline: seconds since the run began.
#pragma once

#include "analysis/run/clocks.h"
#include "analysis/run/run.h"
#include "analysis/run/trees.h"

namespace whoholds::analysis {

class RunClock {
 public:
  explicit RunClock(const Run& run);

  double SecondsOf(const Recording& image, ProgramTime time) const;
  double SecondsOf(const Recording& image, MachineTime time) const;
  // The last moment at which it is known to have run.
  double EndOf(const Recording& image) const { return SecondsOf(image, trees_.EndOf(image)); }

  // What the tree's clock read at that time of the run.
  MachineTime TimeIn(const Tree& tree, double seconds) const {
    return clocks_.TimeIn(tree, seconds);
  }
  const Trees& trees() const { return trees_; }

 private:
  Trees trees_;
  Clocks clocks_;
};

}  // namespace whoholds::analysis
