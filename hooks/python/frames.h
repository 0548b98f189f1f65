// Python's stack, read from the calling thread's own frames without the GIL.
#pragma once

#include "tracker/blocks/stack_table.h"

namespace whoholds::hooks::python {

tracker::ScriptFrames& Frames();

}  // namespace whoholds::hooks::python
