// Commit charge, for recordings from Windows: of the job, its processes, files and findings.
#pragma once

#include "analysis/run/run.h"
#include "analysis/run/trees.h"

namespace whoholds::analysis {

// The report has its processes, files and findings already.
void AddCommitCharge(Run& run, const Trees& trees, Report& report);

}  // namespace whoholds::analysis
