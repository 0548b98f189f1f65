// Serves a `whoholds snapshot` that could only leave its wish in the recording.
#pragma once

#include "tracker/events.h"

namespace whoholds::preload {

// Call after each event. If it is true, call ServeWish once the shim's lock is released.
bool HasNewWish(tracker::Tracker& tracker);
void ServeWish();

}  // namespace whoholds::preload
