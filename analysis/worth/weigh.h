// Judges findings by their effect: what a fix would save, and whether that is worth anyone's time.

#pragma once

#include <cstdint>
#include <vector>

#include "analysis/model.h"
#include "analysis/run/run.h"

namespace whoholds::analysis {

// Fills the report's findings, best first, and its minor ones. It lowers the level of those that
// matter little, and reports no bytes twice.
void Weigh(Run& run, std::vector<Finding> findings, uint64_t min_finding, Report& report);

}  // namespace whoholds::analysis
