// The one place where the shim does its work: under its lock, on its own stack, safe from handlers.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace whoholds::platform {

// Where the host was when it entered, for the unwinder.
struct Registers {
  uint64_t pc = 0;
  uint64_t sp = 0;
  uint64_t fp = 0;
  uint64_t link = 0;  // The return address, where a function may keep that in a register.
};

struct Entry {
  Registers caller;
  bool forked = false;  // This is the first entry in a new child process.
};

// kHeld holds them back if the host has a handler that could do harm, which costs two system calls.
// They may be left alone where the host holds a lock of its own, since no handler could then jump
// out without breaking the host too.
enum class Signals : uint8_t { kHeld, kLeftAlone };

enum class Outcome : uint8_t {
  kDone,
  kSkipped,    // The thread is already inside.
  kAbandoned,  // Abandon() was called: the shim's state is half changed.
  kConfined,   // The same, because a system call may be fatal.
  kTorn,       // A fork copied the shim's state while another thread was changing it.
  kStuck,      // The lock was not released for a minute.
};

// Call before any other function here. False if there is no memory for it.
bool InitExclusive();

// Runs `work` alone. It needs under 1 KiB of the caller's stack, keeps errno, and is no
// cancellation point. `work` must not call into the host or wait for it. Only `work` may use the
// shim's heap. After any outcome but kDone and kSkipped, no `work` runs again.
Outcome RunExclusive(absl::FunctionRef<void(const Entry&)> work, Signals signals = Signals::kHeld);

// Whether RunExclusive would now make a system call, to hold signals or to wait.
bool EntryMakesCalls(Signals signals);

// Hooks pass over what this thread does in `work`, as they do inside RunExclusive.
void RunUnobserved(absl::FunctionRef<void()> work);

// Whether this process was forked and has not entered yet.
bool IsFreshFork();

// Whether this process has forked a child since watching began.
bool HasForked();

// Leaves `work` at once, without unwinding.
[[noreturn]] void Abandon(Outcome why = Outcome::kAbandoned);

// Runs `work` where opening a descriptor cannot be seen by the host: here if this is the only
// thread, else in a short-lived task with a descriptor table of its own. The host's descriptors
// may not be used in it. Nested calls are free. False if `work` could not be run.
bool WithOwnDescriptors(absl::FunctionRef<void()> work);

// For work that is likely to call WithOwnDescriptors many times, but can do without.
inline void ShareOwnDescriptors(absl::FunctionRef<void()> work) {
  if (!WithOwnDescriptors(work)) work();
}

}  // namespace whoholds::platform
