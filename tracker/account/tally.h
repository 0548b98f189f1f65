// Measures what the tracker's tables and the last survey lead to, at one instant.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tracker/account/former_blocks.h"
#include "tracker/account/malloc_heap.h"
#include "tracker/account/pool_growth.h"
#include "tracker/account/survey.h"

namespace whoholds::tracker {

struct Core;

struct Measured {
  Shares shares;  // Those that need no dividing.
  Shares read_by_backward;
  MallocHeap heap;
  Shares mapped_samples;  // Those in no heap that is known.
  Shares
      former_blocks;  // What the heap's freed memory was used for. They may add up to more than it.
  Shares arenas;      // The interpreter's, with what is freed in them.
  uint64_t freed_in_arenas = 0;
  PoolGrowth::BytesByLibrary pools;
  std::vector<Block*> library_arenas;  // Valid only until the next event.
  uint32_t thread_arenas = 0;
};

// The blocks' figures of residency must be fresh.
Measured Measure(Core& core, ShareLog& log, const Survey& survey, Pages pages,
                 uint64_t process_resident);

// Fills in `former_blocks`, with keys like `freed`.
void AddFormerBlocks(Core& core, const Survey& survey, const FormerBlocks& former,
                     const ShareKey& freed, Measured& measured);

// Empty if a heap could not be read.
std::optional<MallocHeap::Walk> WalkGlibcHeaps(Core& core, const Survey& survey);

}  // namespace whoholds::tracker
