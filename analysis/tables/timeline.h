// One timeline and one peak for all processes, with shared pages counted once.
#pragma once

#include "analysis/run/trees.h"

namespace whoholds::analysis {

// Fills the report's timeline and peak, and the timeline and usage of each of its processes, which
// must be those of `run.images()`.
void AddTimelines(const Run& run, const Trees& trees, Report& report);

// Resident bytes without libraries' code, which choose the peak.
struct Reading {
  MachineTime time;
  uint64_t bytes = 0;
};
std::vector<Reading> ReadingsOf(const Trees& trees, const Tree& tree);
std::vector<Reading> ReadingsOf(const Trees& trees, const Recording& image);
// With the code.
uint64_t PeakOfTree(const Trees& trees, const Tree& tree);

}  // namespace whoholds::analysis
