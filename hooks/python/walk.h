// Describes the objects that lead to a block, as far as a task has room. Call with the GIL held,
// inside RunExclusive.
#pragma once

#include <optional>
#include <span>

#include "hooks/python/api.h"
#include "tracker/events.h"

namespace whoholds::hooks::python {

// Walks what the threads and the user's modules reach. Given the collector's lists, it walks every
// object, and then a reference that it cannot account for is one from native code.
tracker::HolderGraph WalkHeap(tracker::Tracker& tracker, std::span<const Link* const> lists,
                              tracker::Task& task);

// Walks the list of a collection's garbage. Empty if nothing in it can hold a block.
std::optional<tracker::HolderGraph> WalkGarbage(tracker::Tracker& tracker, const Link* list,
                                                tracker::Task& task);

}  // namespace whoholds::hooks::python
