// The end of a process image.
#pragma once

#include "recording/format/format.h"

namespace whoholds::hooks {

// Completes the recording. Hooks go on working after it.
void Ending(recording::Ending ending);

}  // namespace whoholds::hooks
