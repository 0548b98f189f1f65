// What was observed and what was not, so that silence means something.
#pragma once

#include <vector>

#include "analysis/run/run.h"

namespace whoholds::analysis {

std::vector<Coverage> ListCoverage(const Run& run);

}  // namespace whoholds::analysis
