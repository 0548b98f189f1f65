// What `growth` and `growing_leak` share: memory that rose with the work done, and was not a load.

#pragma once

#include <vector>

#include "analysis/detect.h"

namespace whoholds::analysis {

// With the causes of both detectors.
std::vector<Finding> FindGrowth(Inquiry& inquiry);

}  // namespace whoholds::analysis
