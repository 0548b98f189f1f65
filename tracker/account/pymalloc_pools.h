// Reads the pools in which CPython keeps its objects of up to 512 bytes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tracker/blocks/memory_reader.h"

namespace whoholds::tracker::pymalloc {

inline constexpr uint64_t kPoolSize = 16 * kKiB;

// Memory that may consist of pools.
struct Area {
  Range range;
  bool is_resident = false;  // All of it, as far as is known.
};

struct Use {
  uint64_t written = 0;  // The bytes of the pools that objects have ever taken.
  uint64_t freed = 0;    // The part of them that none has now.
};

// An estimate, from the headers of some hundreds of pools at even steps.
Use EstimateUse(MemoryReader& reader, std::span<const Area> areas);

// A place that the interpreter has given out, and that may be free again.
struct Slot {
  uint64_t address = 0;
  uint64_t stands_for = 0;  // Bytes.
};

// One in each of those pools.
std::vector<Slot> SampleSlots(MemoryReader& reader, std::span<const Area> areas);

}  // namespace whoholds::tracker::pymalloc
