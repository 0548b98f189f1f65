// The GPUs' part of a report: their peaks, timelines, holders and graphs.
#pragma once

#include "analysis/run/run.h"

namespace whoholds::analysis {

// Comes last: it adds to the report's peak, timelines, holders and coverage.
void DescribeDevices(Run& run, Report& report);

}  // namespace whoholds::analysis
