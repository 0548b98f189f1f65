// Who holds the memory of a process that still runs.
#pragma once

#include <span>
#include <vector>

#include "analysis/run/run.h"
#include "recording/reader.h"

namespace whoholds::analysis {

// The last one that covers the live objects, or null.
const recording::Snapshot* LatestSnapshot(const recording::Recording& image);

// Its holders come largest first: those in that snapshot, and by line the live blocks that it has
// no path to.
Present PresentOf(Run& run, const recording::Recording& image);

}  // namespace whoholds::analysis
