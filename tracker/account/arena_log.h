// Nobody can ask a library which parts of its arenas are in use. So each tally hashes a few windows
// of the large ones, and the recording says when each window last changed.

#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "recording/format/account_format.h"
#include "tracker/blocks/block.h"
#include "tracker/context.h"

namespace whoholds::tracker {

class ArenaLog {
 public:
  explicit ArenaLog(Context& context) : context_(context) {}

  // Call it with all the arenas that are alive.
  void Check(std::vector<Block*> arenas);

 private:
  struct Slot {
    recording::ArenaRecord* record;
    std::array<uint64_t, recording::ArenaRecord::kWindows> hashes{};
  };

  Slot& SlotOf(const Block& arena, std::span<Block* const> alive);

  Context& context_;
  std::vector<Slot> slots_;
};

}  // namespace whoholds::tracker
