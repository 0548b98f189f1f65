// Gives the followed blocks of a tally their holders and roles.
//
// The tally has the bytes of each stack at its instant, and no snapshot is of that very instant. So
// a block that was alive then takes its holder from the nearest snapshot that saw it. For the
// others, the stack and the backward passes tell the role.
#pragma once

#include "analysis/account/draft.h"
#include "analysis/run/run_clock.h"

namespace whoholds::analysis {

// For the shares of blocks and of mapped files.
void AddBlockRows(Run& run, const RunClock& clock, const Recording& image, const Tallied& tally,
                  Drafts& drafts);

}  // namespace whoholds::analysis
