// One timeline and one peak for all processes, with shared pages counted once.
#pragma once

#include "analysis/run/trees.h"

namespace whoholds::analysis {

// Fills the report's timeline and peak, and the timeline and usage of each of its processes, which
// must be those of `run.images()`.
void AddTimelines(const Run& run, const Trees& trees, Report& report);

}  // namespace whoholds::analysis
