// What is different about a copy that has a side in device or pinned memory.
#pragma once

#include <optional>

#include "analysis/run/run.h"

namespace whoholds::analysis {

// From the host to a device. It is then the original that is one too many.
bool IsUpload(const recording::CopySiteRecord& site);

// The site as `second_copy` should count it; empty if it is how a GPU is meant to be fed.
std::optional<recording::Overlap> LastingOverlap(Run& run, const Recording& image,
                                                 const recording::CopySiteRecord& site,
                                                 recording::Overlap overlap);

}  // namespace whoholds::analysis
