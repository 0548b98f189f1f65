// Watching that begins and ends while the program runs, with no preload.
//
// Call these from any thread, with or without the GIL, but not from a hook or a signal handler. In
// a Python process they take the GIL for a moment. Each returns 0 or an errno.
#pragma once

#include "absl/functional/function_ref.h"
#include "recording/options/options.h"

namespace whoholds::preload {

// Starts a new recording in `options.output`, and takes in the memory that exists already. Forked
// children are watched until the stop; programs that they or this one execute are not. EALREADY if
// the process is being watched, by whatever means.
//
// The shim's heap may be used only inside RunExclusive, so a string that is too long to lie inside
// its object cannot be made outside. Use the second form to set a path: `fill` runs in there.
int StartLate(recording::Options options);
int StartLate(absl::FunctionRef<void(recording::Options&)> fill);

// Takes a last snapshot, completes the recording and takes the hooks out. EINVAL unless StartLate
// started it.
int StopLate();

// Records who holds the blocks now, however watching began and whatever the budget for pauses says.
// EINVAL if nothing is watching, ENOTSUP if there is neither a supported Python nor
// `native_holders`, and EBUSY in the middle of a garbage collection.
int SnapshotNow(bool whole_heap = false);

// Makes RunExclusive usable before the first start. False if there is no memory for it.
bool PrepareLate();

}  // namespace whoholds::preload
