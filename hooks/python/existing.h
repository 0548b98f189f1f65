// Finds the large buffers that the interpreter had before watching began. Call with the GIL held,
// inside RunExclusive.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "tracker/events.h"

namespace whoholds::hooks::python {

// Each is the whole of one allocation, so its first address is the one that will be freed.
// `holder` is the first variable that was found to reach it, or empty. One may come twice.
void ForEachExistingBuffer(tracker::Tracker& tracker,
                           absl::FunctionRef<void(Range buffer, const std::string& holder)> visit);

}  // namespace whoholds::hooks::python
