// Cuts a pointer graph down to a snapshot.
#pragma once

#include "hooks/native/names.h"
#include "tracker/holders/holder_log.h"

namespace whoholds::hooks::native {

// The best path to each large block that has one, and a few other holders of each step on it.
tracker::HolderGraph DescribePaths(const PointerGraph& graph, Names& names,
                                   const tracker::HolderLog& log);

}  // namespace whoholds::hooks::native
