// The last request that a GPU refused, and what held its memory at that moment.
#pragma once

#include <optional>

#include "analysis/run/run.h"

namespace whoholds::analysis {

std::optional<OutOfMemory> FindOutOfMemory(Run& run);

}  // namespace whoholds::analysis
