// Finds the containers that lead to many small objects. Call with the GIL held, inside
// RunExclusive.
#pragma once

#include "tracker/tracker.h"

namespace whoholds::hooks::python {

void CountBeforeFork(tracker::Tracker& tracker);

// For memory that grows outside any large block.
bool WantsCensus(tracker::Tracker& tracker);
void CountIfWanted(tracker::Tracker& tracker);

}  // namespace whoholds::hooks::python
