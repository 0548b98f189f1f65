// Finds bytes that were held twice.
#pragma once

#include <vector>

#include "analysis/run/graph.h"

namespace whoholds::analysis {

std::vector<Finding> FindSecondCopies(Graph& graph, uint64_t min_finding);

}  // namespace whoholds::analysis
