// The GPUs' part of a report: their peaks, timelines, holders and graphs.
#pragma once

#include "analysis/run/run.h"

namespace whoholds::analysis {

// Comes last: it adds to the report's peak, timelines, holders and coverage.
void DescribeDevices(Run& run, Report& report);

// The GPUs of a process that still runs, each with its name, and `last` and the account as of now.
std::vector<Device> PresentDevices(Run& run, const Recording& image);

}  // namespace whoholds::analysis
