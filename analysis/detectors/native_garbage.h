// Leaks, and cycles of shared_ptr or intrusive_ptr: what the last scan for pointers could not
// reach.
#pragma once

#include <vector>

#include "analysis/detectors/suspects.h"
#include "analysis/run/graph.h"

namespace whoholds::analysis {

// Leaves out the blocks in `claimed`, and adds those of its findings.
std::vector<Finding> FindNativeGarbage(Graph& graph, uint64_t min_finding, Claimed& claimed);

// Of the blocks from one stack.
uint64_t BytesInNativeCycles(const Recording& image, recording::StackId stack);

}  // namespace whoholds::analysis
