// Tests guesses that one block is a copy of another, and turns the right ones into edges.
#pragma once

#include <optional>

#include "tracker/blocks/block.h"
#include "tracker/blocks/memory_reader.h"

namespace whoholds::tracker {

// A whole block, or one tensor of a mapped checkpoint.
struct Segment {
  Block* block = nullptr;
  Range offsets;
};

// When a new block was probably full. No hook says, so this assumes a gigabyte a second.
inline ProgramTime FilledAt(const Block& block) { return block.born + block.size; }

// Of two equal blocks, the copy is the younger, and never a file's mapping. A mapping that can be
// written may be where the other was saved.
inline bool CanBeOriginalOf(const Block& source, const Block& copy) {
  if (source.writes_file) return source.id < copy.id && !copy.saved;
  return &source != &copy && (source.file != nullptr || source.id < copy.id);
}

// An edge between the ranges, as the content search makes them.
CopyEdge ContentEdge(Segment source, Segment copy);

struct Run {
  bool is_short = false;  // The match ends within a few rows.
  std::optional<CopyEdge> edge;
};

// Given a window that is equal in both places, finds the whole equal run around it.
Run ExtendMatch(MemoryReader& reader, Place source, Place copy, uint64_t min_size);

// For segments of equal size: the same elements with the axes in another order.
// An element has at most `widest` bytes.
std::optional<CopyEdge> MatchTransposed(MemoryReader& reader, Segment source, Segment copy,
                                        uint64_t widest);

}  // namespace whoholds::tracker
