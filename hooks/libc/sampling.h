// Picks the small heap blocks that stand for the rest. Between two, an allocation costs one
// subtraction.
#pragma once

#include <cstddef>
#include <cstdint>

namespace whoholds::hooks {

inline constinit thread_local int64_t bytes_until_sample = 0;

// Counts a small block that is about to be allocated. If true, AllocatedSmall must follow.
inline bool IsSampleDue(size_t size) {
  __builtin_sub_overflow(bytes_until_sample, size, &bytes_until_sample);
  return __builtin_expect(bytes_until_sample < 0, 0);
}

// Returns the block, which may be null.
void* AllocatedSmall(void* block, size_t size);

}  // namespace whoholds::hooks
