// Decides whether RunExclusive must hold signals back, which takes two system calls.
//
// A handler that jumps out, blocks or scans the stack must not run inside it. Most programs have
// none. Signals are held until TrustSignalHooks, and again from the first handler that may.
#pragma once

#include <cstdint>

namespace whoholds::platform {

// From now on, the hooks report each handler before it is installed.
void TrustSignalHooks();

// For a handler that takes a note and returns, or ends the process at once.
void AllowHandler(int signal);
// For any other.
void HoldSignalsFromNowOn();

// The kernel's mask of the signals that have a handler, which shows those that passed no hook.
void CheckCaughtSignals(uint64_t caught);

bool MustHoldSignals();

// Returns once every thread inside RunExclusive has seen MustHoldSignals as it is now.
void AwaitExclusive();

}  // namespace whoholds::platform
