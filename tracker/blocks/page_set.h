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
  uint64_t Bytes() const { return count_ * PageSize(); }

  // Both take every page that the range of offsets touches.
  void Add(Range range) {
    ForEachWord(range, [&](uint64_t index, uint64_t mask) {
      uint64_t& word = chunks_[index / kWordsPerChunk][index % kWordsPerChunk];
      count_ += std::popcount(mask & ~word);
      word |= mask;
    });
  }
  void Remove(Range range) {
    ForEachWord(range, [&](uint64_t index, uint64_t mask) {
      // A vast file that was hardly touched must not cost a bit for each page when it is unmapped.
      const auto chunk = chunks_.find(index / kWordsPerChunk);
      if (chunk == chunks_.end()) return;
      uint64_t& word = chunk->second[index % kWordsPerChunk];
      count_ -= std::popcount(mask & word);
      word &= ~mask;
    });
  }

 private:
  static constexpr uint64_t kWordsPerChunk = 8;

  template <typename Visit>
  static void ForEachWord(Range range, Visit visit) {
    if (range.empty()) return;
    const uint64_t end = range.WholePages().end / PageSize();
    for (uint64_t page = range.begin / PageSize(); page < end;) {
      const uint64_t word = page / 64;
      const uint64_t count = std::min(end, (word + 1) * 64) - page;
      visit(word, (~uint64_t{0} >> (64 - count)) << (page % 64));
      page += count;
    }
  }

  absl::flat_hash_map<uint64_t, std::array<uint64_t, kWordsPerChunk>> chunks_;
  uint64_t count_ = 0;
};

}  // namespace whoholds::tracker
