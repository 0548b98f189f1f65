// Tells the copies that any training or serving loop makes from those that are a fault.
#pragma once

#include <span>

#include "analysis/run/run.h"

namespace whoholds::analysis {

// Whether one line's copies, `bytes` at their most, are batches, activations or an operator's
// working copies, and a small part of the peak. `sites` comes largest first.
bool IsRoutine(Run& run, const Recording& image,
               std::span<const recording::CopySiteRecord* const> sites, uint64_t bytes);

}  // namespace whoholds::analysis
