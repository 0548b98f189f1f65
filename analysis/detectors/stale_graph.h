// `stale_graph`: CUDA graphs that outlive their use or their memory, and pools that outlive graphs.
#pragma once

#include <vector>

#include "analysis/run/graph.h"

namespace whoholds::analysis {

std::vector<Finding> FindStaleGraphs(Graph& graph, uint64_t min_finding);

}  // namespace whoholds::analysis
