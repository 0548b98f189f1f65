// The optional work of a run: what was done, and what the governors refused.
#pragma once

#include <vector>

#include "analysis/run/run.h"
#include "recording/effort/jobs.h"

namespace whoholds::analysis {

// One for each job that any process or launcher did or was refused, in the order of the jobs.
std::vector<recording::EffortRecord> SumEffort(const Run& run);

// The subject of the job's row in `coverage`.
std::string JobName(recording::Job job);

// One row for each job that was refused.
std::vector<Coverage> ListRefusals(const Run& run);

// Whether the row is one of those, and of a job with that kind of refusal.
bool IsRefusal(const Coverage& row, recording::Refusal kind);

}  // namespace whoholds::analysis
