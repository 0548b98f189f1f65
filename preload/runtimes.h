// What the tracker is told of interpreters and frameworks, however watching began.
#pragma once

#include "tracker/events.h"

namespace whoholds::preload {

tracker::Runtimes AllRuntimes();

}  // namespace whoholds::preload
