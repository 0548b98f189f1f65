// The gaps in a run's evidence that could hide a finding, each with the most bytes that it could
// hide. A gate passes only if none of them could have tipped it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analysis/run/trees.h"

namespace whoholds::analysis {

// Largest first, and without those that are too small for a finding.
std::vector<BlindSpot> ListBlindSpots(const Run& run, const Trees& trees,
                                      std::span<const Unwatched> unwatched, uint64_t min_finding);

}  // namespace whoholds::analysis
