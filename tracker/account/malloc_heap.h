// Divides malloc's resident pages, outside the followed blocks, into small blocks and freed memory.
//
// Samples estimate the small blocks. Where they leave much unexplained in glibc's heaps, a walk
// through all chunks measures them, and later samples carry that figure forward.
#pragma once

#include <cstdint>
#include <optional>

#include "tracker/account/share_log.h"

namespace whoholds::tracker {

struct MallocHeap {
  // What a walk found in use, and what the samples said at that moment.
  struct Walk {
    uint64_t in_use = 0;
    uint64_t sampled = 0;
  };

  uint64_t resident = 0;
  uint64_t sampled = 0;  // The sum of `samples`.
  Shares samples;

  // The resident bytes that seem to be freed.
  uint64_t Spare(const std::optional<Walk>& walk) const;

  // `freed` is the share for what is spare, and `unsampled` that for memory in use which no sample
  // stands for. Less than `noise` of either is taken for the samples' error.
  void Divide(const std::optional<Walk>& walk, uint64_t noise, const ShareKey& freed,
              const ShareKey& unsampled, Shares& out) const;
};

}  // namespace whoholds::tracker
