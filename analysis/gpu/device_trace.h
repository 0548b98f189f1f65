// What a process allocated and freed on its GPUs, in the time that led up to their peaks.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "analysis/run/run.h"
#include "analysis/tables/views.h"

namespace whoholds::analysis {

// One for each GPU that has pieces. It ends at the refused request, if that GPU had the last one.
// `allocation_of` gives the index of a stack among the profile's allocations.
std::vector<DeviceTrace> TracesOf(const Run& run, const Recording& image,
                                  absl::FunctionRef<size_t(recording::StackId)> allocation_of);

}  // namespace whoholds::analysis
