// The shim's own heap.
#pragma once

namespace whoholds::platform {

// Gives its free pages back to the system. Call it inside RunExclusive, after unusually large work.
void TrimPrivateHeap();

}  // namespace whoholds::platform
