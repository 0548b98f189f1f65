// Finds originals by their first and last bytes, which costs little however large they are:
// whole copies, concatenations, casts and transposes.
#pragma once

#include <array>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "tracker/copies/content_match.h"

namespace whoholds::tracker {

// Returns whether the edge was new.
using AddEdge = absl::FunctionRef<bool(CopyEdge)>;

class EndsIndex {
 public:
  // The blocks come oldest first.
  EndsIndex(MemoryReader& reader, const std::vector<Block*>& sources, uint64_t min_size);

  // Whether the block is now known to have a copy in it. This one looks for plain copies.
  bool MatchParts(Block& copy, AddEdge add) const;
  // The same for casts and transposes, which cost far more. It adds to `tried` the sources that it
  // ruled out without reading them.
  bool MatchConverted(Block& copy, AddEdge add, uint64_t& tried) const;

 private:
  static constexpr uint64_t kEndSize = 256;

  struct Ends {
    Segment segment;
    std::array<char, kEndSize> head;
    std::array<char, kEndSize> tail;
  };
  // Enough of a copy to hold the widest cast of an entry's start.
  using Start = std::array<char, 5 * kEndSize>;

  // What is kept of a source's ends: enough to rule nearly all sources out without a read.
  struct Entry {
    Segment segment;
    uint32_t head_hash;
    char first;
    std::array<char, 32> start;  // From just past any object's header.
    std::array<char, 32> tail;
  };

  // Leaves out those that cannot be read.
  std::vector<Ends> ReadEnds(std::vector<Segment> segments) const;
  // The first reads nothing.
  static bool MayBeCast(const Entry& source, DType from, const Ends& copy,
                        const std::optional<Start>& start, DType to);
  std::optional<CopyEdge> MatchCast(const Entry& source, DType from, const Ends& copy,
                                    DType to) const;
  void Add(const Ends& ends);
  std::optional<CopyEdge> FindCastOrTranspose(const Ends& copy, uint64_t& tried) const;

  MemoryReader& reader_;
  uint64_t min_size_;
  std::vector<Entry> all_;
  absl::flat_hash_map<uint64_t, size_t> by_head_;  // The oldest of those that start alike.
  absl::btree_multimap<uint64_t, size_t> by_size_;
};

}  // namespace whoholds::tracker
