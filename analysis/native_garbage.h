// Leaks, and cycles of shared_ptr or intrusive_ptr: what the last scan for pointers could not
// reach.
#pragma once

#include <vector>

#include "analysis/graph.h"
#include "analysis/suspects.h"

namespace whoholds::analysis {

// Adds the blocks in its findings to `claimed`.
std::vector<Finding> FindNativeGarbage(Graph& graph, uint64_t min_finding, Claimed& claimed);

}  // namespace whoholds::analysis
