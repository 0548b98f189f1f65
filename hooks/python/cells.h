// The cells of a notebook. IPython compiles each under the name of a file that does not exist, and
// keeps its text in memory.
#pragma once

#include "tracker/events.h"

namespace whoholds::hooks::python {

// Records the number and the text of those that stacks have passed through. It needs the GIL.
void RecordNewCells(tracker::Tracker& tracker);

}  // namespace whoholds::hooks::python
