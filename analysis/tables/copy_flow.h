// The way that a second copy's bytes took, and when both sides were alive.
#pragma once

#include "analysis/run/run.h"
#include "analysis/run/run_clock.h"
#include "analysis/tables/views.h"

namespace whoholds::analysis {

// Empty for a finding that no copy site explains.
CopyFlow FlowOf(Run& run, const RunClock& clock, const Finding& finding);

}  // namespace whoholds::analysis
