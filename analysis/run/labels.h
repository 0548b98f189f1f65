// Which rank each process belongs to, and what part it plays.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "analysis/run/trees.h"

namespace whoholds::analysis {

// Only of the images that have one.
std::map<const Recording*, int64_t> RanksOf(const Graph& graph);

// `processes` begins with those of `graph.images()`.
void LabelProcesses(Graph& graph, const Trees& trees, std::vector<Process>& processes);

}  // namespace whoholds::analysis
