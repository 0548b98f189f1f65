// The shim's own heap.
#pragma once

namespace whoholds::platform {

// Call both inside RunExclusive.

// Gives its free pages back to the system.
void TrimPrivateHeap();
// Brackets unusually large work, of which no free page is then kept.
void SetLargeWork(bool is_under_way);

}  // namespace whoholds::platform
