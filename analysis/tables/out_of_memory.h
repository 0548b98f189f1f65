// The last request that a GPU refused, and what held its memory at that moment.
#pragma once

#include <optional>

#include "analysis/run/graph.h"

namespace whoholds::analysis {

std::optional<OutOfMemory> FindOutOfMemory(Graph& graph);

}  // namespace whoholds::analysis
