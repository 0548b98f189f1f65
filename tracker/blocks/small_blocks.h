// The heap blocks below the minimum size, for --native-holders: a few bits beside each word of the
// heap. Hooks change them without a lock, so any signal or fork finds them usable.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "platform/range.h"

namespace whoholds::tracker::small_blocks {

[[gnu::visibility("hidden")]] inline constinit std::atomic<bool> followed{false};
inline bool AreFollowed() { return __builtin_expect(followed.load(std::memory_order_relaxed), 0); }

// Both forget what was known.
void Follow();
void StopFollowing();
// Whether some block could not be noted, for lack of memory.
bool AreIncomplete();

void Add(Range block);
// Before the real free. Returns the size in whole words, or zero if the block is unknown.
uint64_t Remove(uint64_t address);

// Words that have ever been part of a followed block. Outside a live one, they are stale.
void Cover(Range block);
void ForEachUncoveredRun(Range range, absl::FunctionRef<void(Range)> visit);

// In order of address, and in whole words.
void ForEach(absl::FunctionRef<void(Range)> visit);

}  // namespace whoholds::tracker::small_blocks
