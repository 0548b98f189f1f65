// What the processes that were killed, or still run, held when their recordings end.
#pragma once

#include <vector>

#include "analysis/run/trees.h"

namespace whoholds::analysis {

// `processes` begins with those of `run.images()`, labelled. The OOM killer's come first, and
// then the largest.
std::vector<Unfinished> ListUnfinished(Run& run, const Trees& trees,
                                       const std::vector<Process>& processes);

}  // namespace whoholds::analysis
