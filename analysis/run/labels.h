// Which rank each process belongs to, and what part it plays.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/run/trees.h"

namespace whoholds::analysis {

// Only of the images that have one.
std::map<const Recording*, int64_t> RanksOf(const Run& run);

// `processes` begins with those of `run.images()`.
void LabelProcesses(Run& run, const Trees& trees, std::vector<Process>& processes);

// "rank 1, DataLoader worker 3" gives "rank, DataLoader worker".
std::string GroupLabel(const Process& process);

}  // namespace whoholds::analysis
