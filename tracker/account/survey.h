// Goes through the kernel's list of mappings for what passes no hook: libraries, stacks, malloc's
// own heaps, and whatever was there before watching began.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tracker/account/share_log.h"
#include "tracker/blocks/block_table.h"

namespace whoholds::tracker {

// A forked child counts only the pages that it does not share.
enum class Pages : uint8_t { kAll, kUnshared };

// Zero for a reservation so vast that asking would take long and find next to nothing.
uint64_t PrivateBytesIn(MemoryReader& reader, Range range, Pages pages, uint64_t process_resident);

struct Survey {
  Shares shares;
  // Their contents change too fast for a survey, so each tally measures them. In order of address.
  std::vector<Range> thread_heaps;
  std::optional<uint64_t> main_heap;  // Where it begins.
};

Survey TakeSurvey(Context& context, const BlockTable& blocks, ShareLog& log, Pages pages,
                  uint64_t process_resident);

}  // namespace whoholds::tracker
