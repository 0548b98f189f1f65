// Finds originals at any offset, and rows that were gathered, by reading the sources, at most once,
// and looking for a few short windows of each suspected copy.
#pragma once

#include <vector>

#include "tracker/copies/ends_index.h"

namespace whoholds::tracker {

// Takes the copies in order until its table is full, and returns how many it took. A copy of fewer
// bytes than `finding` may be missed.
size_t ScanForAnchors(MemoryReader& reader, const std::vector<Block*>& copies,
                      const std::vector<Block*>& sources, uint64_t min_size, uint64_t finding,
                      AddEdge add);

}  // namespace whoholds::tracker
