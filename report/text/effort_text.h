// What --verbose says: what was examined, what was skipped, and why.
#pragma once

#include <string>
#include <vector>

#include "analysis/model.h"

namespace whoholds::report {

// A line for each snapshot, each job and each row of `coverage`.
std::vector<std::string> DescribeEffort(const analysis::Report& report);

}  // namespace whoholds::report
