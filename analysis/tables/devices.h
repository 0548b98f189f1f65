// The GPUs' part of a report: their peaks, timelines, holders and graphs.
#pragma once

#include "analysis/run/graph.h"

namespace whoholds::analysis {

// Comes last: it adds to the report's peak, timelines, holders, findings and coverage.
void DescribeDevices(Graph& graph, Report& report);

}  // namespace whoholds::analysis
