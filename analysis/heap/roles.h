// The part that a block plays in a model, as far as the path to it tells.
#pragma once

#include <string>

#include "analysis/heap/heap.h"
#include "analysis/terms.h"

namespace whoholds::analysis {

HolderRole RoleOf(const Heap& heap, const Path& path);

// Blocks share a row if they hang from the same variable and play the same part under it.
std::string RowKey(const Heap& heap, const Path& path, HolderRole role);

}  // namespace whoholds::analysis
