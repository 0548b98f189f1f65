// What is said of a run as a whole: its timeline, its workers and ranks, and how they ended.
#pragma once

#include "analysis/run/run.h"

namespace whoholds::analysis {

// `report.processes` must be those of `run.images()`.
void DescribeJob(Run& run, uint64_t min_finding, Report& report);

}  // namespace whoholds::analysis
