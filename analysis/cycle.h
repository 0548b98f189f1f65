// Finds blocks that only unreachable objects held.
#pragma once

#include <vector>

#include "analysis/graph.h"

namespace whoholds::analysis {

enum class Garbage : uint8_t { kCollected, kAll };

std::vector<Finding> FindCycles(Graph& graph, uint64_t min_finding, Garbage garbage);

}  // namespace whoholds::analysis
