// The memory outside heap blocks in which a scan looks for pointers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "platform/modules.h"
#include "platform/threads.h"
#include "tracker/blocks/block_table.h"

namespace whoholds::hooks::native {

struct Area {
  // Of two roots, the one with the earlier kind makes the better path.
  enum Kind : uint8_t {
    kUserGlobals,
    kThreadLocals,
    kStack,  // With the thread's registers.
    kLibraryGlobals,
    kOther,
    kHeap,  // Between the followed blocks: malloc's own data, and blocks from before the start.
  };

  Range range;
  Kind kind = kOther;
  const platform::ThreadState* thread = nullptr;
};

bool IsUserModule(const platform::Module& module);

// No two overlap. Unless `has_all_threads`, any stack may be a running thread's.
std::vector<Area> ListAreas(const tracker::BlockTable& blocks,
                            std::span<const platform::ThreadState> threads, bool has_all_threads,
                            absl::FunctionRef<bool(Range)> has_small_blocks);

}  // namespace whoholds::hooks::native
