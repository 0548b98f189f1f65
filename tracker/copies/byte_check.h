// Compares the two sides of a copy. It cannot fault, and reads no page that is not resident.
#pragma once

#include <span>

#include "tracker/blocks/block.h"
#include "tracker/blocks/memory_reader.h"

namespace whoholds::tracker {

enum class Verdict : uint8_t {
  kEqual,
  kDifferent,
  kAbsent,   // The two sides are not resident together.
  kUnknown,  // The system would not let us read.
};

struct Comparison {
  Verdict verdict = Verdict::kUnknown;
  uint64_t bytes = 0;               // Of the copy, as far as both sides are resident.
  bool sampling_missed_it = false;  // The sides differ, but only a deeper check could tell.
};

enum class Depth : uint8_t {
  kSample,
  kEveryByte,
  kInPlace,  // The same, three times as fast, but it may start a process.
};

Comparison Compare(MemoryReader& reader, const CopyEdge& edge, Depth depth);

// A repeatable stream of well-mixed numbers (SplitMix64), for choosing samples.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  uint64_t Below(uint64_t limit) {
    uint64_t value = state_ += 0x9e3779b97f4a7c15U;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return limit == 0 ? 0 : (value ^ (value >> 31)) % limit;
  }

 private:
  uint64_t state_;
};

}  // namespace whoholds::tracker
