// The way that a second copy's bytes took, and when both sides were alive.
#pragma once

#include "analysis/graph.h"
#include "analysis/run_clock.h"
#include "analysis/views.h"

namespace whoholds::analysis {

// Empty for a finding that no copy site explains.
CopyFlow FlowOf(Graph& graph, const RunClock& clock, const Finding& finding);

}  // namespace whoholds::analysis
