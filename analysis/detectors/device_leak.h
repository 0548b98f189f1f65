// `leak`: device or pinned memory that a native program allocated and never freed.
#pragma once

#include <vector>

#include "analysis/detectors/suspects.h"

namespace whoholds::analysis {

std::vector<Finding> FindDeviceLeaks(Graph& graph, uint64_t min_finding, const Claimed& claimed);

}  // namespace whoholds::analysis
