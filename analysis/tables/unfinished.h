// What the processes that were killed, or still run, held when their recordings end.
#pragma once

#include <vector>

#include "analysis/run/trees.h"

namespace whoholds::analysis {

// `processes` begins with those of `graph.images()`, labelled. The OOM killer's come first, and
// then the largest.
std::vector<Unfinished> ListUnfinished(Graph& graph, const Trees& trees,
                                       const std::vector<Process>& processes);

}  // namespace whoholds::analysis
