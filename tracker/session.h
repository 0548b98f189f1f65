// The process's one tracker, and the gate through which hooks reach it.
#pragma once

#include <atomic>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "platform/exclusive.h"
#include "tracker/blocks/pointer_filter.h"
#include "tracker/events.h"

namespace whoholds::tracker {

// What a hook reads to decide that it has nothing to do. Hidden, so that each is one load.
[[gnu::visibility("hidden")]] inline constinit std::atomic<size_t> followed_from{SIZE_MAX};
[[gnu::visibility("hidden")]] inline constinit PointerFilter followed_pointers;
// The mean of the bytes in small blocks from one sample to the next.
[[gnu::visibility("hidden")]] inline constinit std::atomic<uint64_t> sample_interval{512 * kKiB};

// False for every size until the session starts, and again once it has stopped.
inline bool IsLarge(size_t size) {
  return __builtin_expect(size >= followed_from.load(std::memory_order_relaxed), 0);
}
inline bool IsWatching() { return followed_from.load(std::memory_order_relaxed) != SIZE_MAX; }

// Call inside RunExclusive. Returns 0 or the errno that kept the recording from being made.
int StartSession(recording::Options options, std::vector<std::string> command, Runtimes runtimes);

// Call inside RunExclusive. Drops the tracker and its recording's mapping; another may then start.
void EndSession();
// Call inside RunExclusive. A forked child stops too once the flag is set.
void StopSessionWhen(const std::atomic<bool>* flag);

// Hands the tracker to `event`, under the rules of platform::RunExclusive, unless it has stopped.
void Observe(absl::FunctionRef<void(Tracker&)> event,
             platform::Signals signals = platform::Signals::kHeld);

// The same for the events that a loop repeats: allocations, frees, copies, device tensors and
// backward passes. If `shortcut` returns true, that is all. `event` may use no block but those that
// it names.
void ObserveRoutine(absl::FunctionRef<bool(Routine&)> shortcut,
                    absl::FunctionRef<void(Tracker&)> event,
                    platform::Signals signals = platform::Signals::kHeld);
inline void ObserveRoutine(absl::FunctionRef<void(Tracker&)> event,
                           platform::Signals signals = platform::Signals::kHeld) {
  ObserveRoutine([](Routine&) { return false; }, event, signals);
}

// For a hook that makes a system call before it calls Observe. False once the watch has ended, as
// it does here if the call could be fatal.
bool MayObserve();

// Whether this process has a recording of its own. A vfork child, which borrows its parent's
// memory, has none; nor has a forked one until its first event.
bool OwnsRecording();

}  // namespace whoholds::tracker
