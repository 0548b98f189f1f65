// What is said of a run as a whole: its timeline, its workers and ranks, and how they ended.
#pragma once

#include "analysis/run/graph.h"

namespace whoholds::analysis {

// `report.processes` must be those of `graph.images()`.
void DescribeJob(Graph& graph, uint64_t min_finding, Report& report);

}  // namespace whoholds::analysis
