// The moments at which the interpreter's objects may be read: a pending call, a collection, a
// sleep, and teardown. At each, the thread holds the GIL and no object is half changed.
#pragma once

#include "tracker/events.h"

namespace whoholds::hooks::python {

// For tracker::Runtimes.
bool WantsCall(tracker::Tracker& tracker);
void RequestCall();

// `caller` is the return address of the hooked call. Only the interpreter's own calls are safe:
// anybody else might hold a lock that the GIL's owner is waiting for.
void BeforeSleep(const void* caller);
void BeforeExit(const void* caller);
bool MayReadObjects(const void* caller);
bool IsOwnSleep(const void* caller);

// An extension is about to raise an exception. If a GPU has refused a request, this is the last
// moment at which the frames hold what they held then.
void BeforeError();

// For a thread that is in no hook: takes the GIL and hands the tracker to `work`. Returns 0,
// ENOTSUP if there are no objects that can be read, or EBUSY if a collection does not end.
int AtSafePoint(absl::FunctionRef<void(tracker::Tracker&)> work);
int SnapshotNow(bool whole_heap = false);

// Brings the account up to date, with or without an interpreter. It may take the GIL.
void AccountNow();

}  // namespace whoholds::hooks::python
