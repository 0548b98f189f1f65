// Cuts a pointer graph down to a snapshot.
#pragma once

#include "hooks/native/names.h"
#include "tracker/blocks/block_table.h"
#include "tracker/holders/holder_graph.h"

namespace whoholds::hooks::native {

// The best path to each large block that has one, and a few other holders of each step on it.
tracker::HolderGraph DescribePaths(const PointerGraph& graph, Names& names,
                                   const tracker::BlockTable& blocks);

}  // namespace whoholds::hooks::native
