// Follows shared-memory segments from the processes that made them to those that mapped them next.
#pragma once

#include <vector>

#include "analysis/run/graph.h"

namespace whoholds::analysis {

// `processes` begins with those of `graph.images()`, labelled. Largest first.
std::vector<Segments> ListSegments(Graph& graph, const std::vector<Process>& processes);

}  // namespace whoholds::analysis
