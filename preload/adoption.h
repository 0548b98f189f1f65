// Takes in the memory that a process had before watching began.
#pragma once

#include "tracker/events.h"

namespace whoholds::preload {

// The interpreter's frames; but for a block that is being adopted, one frame that says so.
tracker::ScriptFrames& FramesOrAdoption();

// Mapped files and shared memory. Private anonymous memory cannot be told from malloc's own.
void AdoptMappings(tracker::Tracker& tracker);

// The storages, arrays and bytes that Python's objects reach. Needs the GIL.
void AdoptPythonBuffers(tracker::Tracker& tracker);

}  // namespace whoholds::preload
