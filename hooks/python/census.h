// Finds the containers that lead to many small objects. Call with the GIL held, inside
// RunExclusive.
#pragma once

#include "tracker/events.h"

namespace whoholds::hooks::python {

void CountBeforeFork(tracker::Tracker& tracker);

// For memory that grows outside any large block.
void CountIfWanted(tracker::Tracker& tracker);
void CountNow(tracker::Tracker& tracker);

}  // namespace whoholds::hooks::python
