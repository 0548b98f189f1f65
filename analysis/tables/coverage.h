// What was observed and what was not, so that silence means something.
#pragma once

#include <vector>

#include "analysis/run/graph.h"

namespace whoholds::analysis {

std::vector<Coverage> ListCoverage(const Graph& graph);

}  // namespace whoholds::analysis
