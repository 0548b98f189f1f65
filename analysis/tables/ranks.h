// The ranks of a job side by side, and which of them stands out.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/model.h"

namespace whoholds::analysis {

// From the report's labelled processes.
std::vector<RankPeak> CompareRanks(const Report& report, uint64_t min_finding);

}  // namespace whoholds::analysis
