// Finds memory that several processes each hold a private copy of.
#pragma once

#include <vector>

#include "analysis/run/trees.h"

namespace whoholds::analysis {

// The pages that forked children copied by touching reference counts.
std::vector<Finding> FindCopiedPages(Graph& graph, const Trees& trees, uint64_t min_finding);

// The same bytes, loaded by several processes of one host.
std::vector<Finding> FindRepeatedLoads(Graph& graph, const Trees& trees, uint64_t min_finding);

}  // namespace whoholds::analysis
