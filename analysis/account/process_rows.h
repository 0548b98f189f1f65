// The rows of one process at one of its tallies.
#pragma once

#include <vector>

#include "analysis/account/draft.h"
#include "analysis/run/run_clock.h"

namespace whoholds::analysis {

Drafts RowsOfProcess(Run& run, const RunClock& clock, const Recording& image, const Tallied& tally);

// Its followed blocks on the host at its own peak, largest first.
std::vector<Holder> HostHoldersAtPeak(Run& run, const Recording& image, size_t most);

}  // namespace whoholds::analysis
