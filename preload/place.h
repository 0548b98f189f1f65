// Answers whoholds_where. Call only inside RunExclusive.
#pragma once

#include <cstdint>

#include "tracker/events.h"
#include "whoholds/whoholds.h"

namespace whoholds::preload {

// The block that could be somebody's own: no pool, and none of the interpreter's arenas.
tracker::Place OwnBlockAt(const tracker::Tracker& tracker, uint64_t address);

// `tracker` is null while nothing is watching. False if there is no memory at the address.
bool DescribePlace(const tracker::Tracker* tracker, uint64_t address, uint64_t size,
                   whoholds_place& place);

}  // namespace whoholds::preload
