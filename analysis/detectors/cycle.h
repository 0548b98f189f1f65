// Finds blocks that only unreachable objects held.
#pragma once

#include <vector>

#include "analysis/detectors/suspects.h"
#include "analysis/run/graph.h"

namespace whoholds::analysis {

enum class Garbage : uint8_t { kCollected, kAll };

// What was retained first often ends as a cycle, and is left out here if it is `claimed`.
std::vector<Finding> FindCycles(Graph& graph, uint64_t min_finding, Garbage garbage,
                                const Claimed& claimed);

}  // namespace whoholds::analysis
