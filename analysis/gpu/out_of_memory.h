// The last request that a GPU refused: what had the memory then, and what would have made room.
#pragma once

#include <optional>
#include <vector>

#include "analysis/run/run.h"
#include "recording/format/device_format.h"

namespace whoholds::analysis {

// The process that was refused last, or null.
const Recording* LastRefused(const Run& run);

std::optional<OutOfMemory> FindOutOfMemory(Run& run);

// The fewest of a report's findings, by their indices, that held as much as was lacking. Empty if
// all of them together did not.
std::vector<size_t> FindingsThatMakeRoom(const Report& report);

}  // namespace whoholds::analysis
