// The back end that the driver calls, through CUPTI, whichever way the program reached it.
#pragma once

namespace whoholds::hooks::cuda {

// Whether the driver should load the shim as its injection library.
bool WantsInjection();
// The program has found the driver. Leaves a gap in the report, until the injection closes it.
void ExpectInjection();

// For a watch that begins after the driver has started, and for its end. The runtime has looked the
// driver's functions up by then, so only CUPTI can see its calls.
void FollowRunningDriver();
void LeaveRunningDriver();

// Whether only a profiler would look this symbol up.
bool IsSubscription(const char* symbol);
// Gives up CUPTI's one slot for a subscriber, for good.
void YieldCupti();

}  // namespace whoholds::hooks::cuda
