// Finds growth that is no pile of blocks: a container of small objects, or one buffer.
#pragma once

#include <vector>

#include "analysis/run/graph.h"

namespace whoholds::analysis {

std::vector<Finding> FindSteadyGrowth(Graph& graph, uint64_t min_finding);

}  // namespace whoholds::analysis
