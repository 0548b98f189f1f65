// A set of a file's pages.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "platform/range.h"

namespace whoholds::tracker {

class PageSet {
 public:
  uint64_t Bytes() const { return count_ * kPageSize; }

  // Both take every page that the range of offsets touches.
  void Add(Range range) {
    ForEachWord(range, [&](uint64_t& word, uint64_t mask) {
      count_ += std::popcount(mask & ~word);
      word |= mask;
    });
  }
  void Remove(Range range) {
    ForEachWord(range, [&](uint64_t& word, uint64_t mask) {
      count_ -= std::popcount(mask & word);
      word &= ~mask;
    });
  }

 private:
  static constexpr uint64_t kWordsPerChunk = 8;

  template <typename Visit>
  void ForEachWord(Range range, Visit visit) {
    if (range.empty()) return;
    const uint64_t end = range.WholePages().end / kPageSize;
    for (uint64_t page = range.begin / kPageSize; page < end;) {
      const uint64_t word = page / 64;
      const uint64_t count = std::min(end, (word + 1) * 64) - page;
      visit(chunks_[word / kWordsPerChunk][word % kWordsPerChunk], (~uint64_t{0} >> (64 - count))
                                                                       << (page % 64));
      page += count;
    }
  }

  absl::flat_hash_map<uint64_t, std::array<uint64_t, kWordsPerChunk>> chunks_;
  uint64_t count_ = 0;
};

}  // namespace whoholds::tracker
