// The processes of a run that have no recording, with their peaks and the reasons.
#pragma once

#include <string>
#include <vector>

#include "analysis/run/trees.h"

namespace whoholds::analysis {

// Largest first.
std::vector<Unwatched> ListUnwatched(const Run& run, const Trees& trees);

// What follows a program's name: "is statically linked".
std::string DescribeObstacle(recording::Obstacle obstacle);
// "ldconfig (pid 7, peak 1 MiB) ran unwatched: it is statically linked"
std::string DescribeUnwatched(const Unwatched& process);

// The most that the launcher saw in it. For a fork, without what it shares with its parent.
uint64_t PeakFromOutside(const Member& member);
// The kernel's figure for the largest process, if none that was measured came near it; else zero.
uint64_t UnexplainedPeak(const Tree& tree);

}  // namespace whoholds::analysis
