// Finds the large buffers that the interpreter had before watching began. Call with the GIL held,
// inside RunExclusive.
#pragma once

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "tracker/events.h"

namespace whoholds::hooks::python {

struct ExistingBuffer {
  Range addresses;
  std::optional<int> gpu;
};

// Each is the whole of one allocation, so its first address is the one that will be freed.
// `holder` is the first variable that was found to reach it, or empty. One may come twice.
void ForEachExistingBuffer(
    tracker::Tracker& tracker,
    absl::FunctionRef<void(ExistingBuffer buffer, const std::string& holder)> visit);

}  // namespace whoholds::hooks::python
