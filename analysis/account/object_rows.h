// Shares a tally's small objects out among the containers that keep them.
//
// The tally has measured their bytes. A census, taken as they grew, tells who held them then. What
// they grew by since goes to the containers that were growing.
#pragma once

#include "analysis/account/draft.h"
#include "analysis/run/run_clock.h"

namespace whoholds::analysis {

// The rows of small blocks must be there, since a container may hold those too.
void AddObjectRows(Run& run, const RunClock& clock, const Recording& image, const Tallied& tally,
                   Drafts& drafts);

}  // namespace whoholds::analysis
