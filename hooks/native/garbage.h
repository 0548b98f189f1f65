// Sorts the blocks that no root reaches into leaks and cycles, and records them.
#pragma once

#include "hooks/native/names.h"
#include "tracker/events.h"

namespace whoholds::hooks::native {

void RecordGarbage(const PointerGraph& graph, Names& names, tracker::Tracker& tracker,
                   recording::NativeScanRecord scan);

}  // namespace whoholds::hooks::native
