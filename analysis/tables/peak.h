// The peak of a process, reconciled with the kernel's figures.
#pragma once

#include "analysis/run/run.h"

namespace whoholds::analysis {

Peak PeakOf(const recording::PeakState& state);

// How far the kernel's own high-water mark stands above the highest moment that was measured, if
// that is more than the counters' noise.
uint64_t MissedBytes(const recording::PeakState& state);

// How much lower the peak would have been without the copies that did not last.
uint64_t RaisedByPassingCopies(const recording::PeakState& state);

// The process with the highest peak of its own, or null.
const Recording* LargestImage(const Run& run);

}  // namespace whoholds::analysis
