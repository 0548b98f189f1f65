// Follows shared-memory segments from the processes that made them to those that mapped them next.
#pragma once

#include <vector>

#include "analysis/run/run.h"

namespace whoholds::analysis {

// `processes` begins with those of `run.images()`, labelled. Largest first.
std::vector<Segments> ListSegments(Run& run, const std::vector<Process>& processes);

}  // namespace whoholds::analysis
