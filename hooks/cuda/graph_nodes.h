// Reads a graph's nodes, for the memory that they refer to.
#pragma once

#include <cstdint>

namespace whoholds::hooks::cuda {

// Tells the tracker what the executable does. It calls the driver, so not inside RunExclusive.
void DescribeNodes(uint64_t executable, uint64_t graph);

}  // namespace whoholds::hooks::cuda
