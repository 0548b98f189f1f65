// Two bits for each object of a heap, kept beside it: writing to the objects would change them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace whoholds::hooks::python {

// No two objects start in the same 16 bytes.
class ObjectMarks {
 public:
  ObjectMarks() = default;
  // These sorted addresses have that mark from the start. Only those near a visited object cost
  // time.
  ObjectMarks(std::vector<uint64_t> preset, uint8_t mark)
      : preset_(std::move(preset)), preset_mark_(mark) {}

  uint8_t Get(uint64_t address) { return (Word(address) >> Shift(address)) & 3; }

  void Set(uint64_t address, uint8_t mark) { Put(Word(address), address, mark); }
  // Returns the mark that it had.
  uint8_t SetIfNone(uint64_t address, uint8_t mark) {
    uint64_t& word = Word(address);
    const uint8_t old = (word >> Shift(address)) & 3;
    word |= (mark * static_cast<uint64_t>(old == 0)) << Shift(address);
    return old;
  }

 private:
  static constexpr int kChunkBits = 16;
  static constexpr size_t kRecentChunks = 1024;
  using Chunk = std::array<uint64_t, (size_t{1} << kChunkBits) / 16 / 32>;

  static uint64_t Shift(uint64_t address) { return address / 16 % 32 * 2; }
  static uint64_t& WordIn(Chunk& chunk, uint64_t address) {
    return chunk[address / 16 / 32 % chunk.size()];
  }
  static void Put(uint64_t& word, uint64_t address, uint8_t mark) {
    word = (word & ~(uint64_t{3} << Shift(address))) | (uint64_t{mark} << Shift(address));
  }

  uint64_t& Word(uint64_t address) {
    const uint64_t key = address >> kChunkBits;
    auto& [recent_key, chunk] = recent_[key % kRecentChunks];
    if (chunk == nullptr || recent_key != key) {
      recent_key = key;
      chunk = &ChunkAt(key);
    }
    return WordIn(*chunk, address);
  }

  [[gnu::noinline]] Chunk& ChunkAt(uint64_t key) {
    std::unique_ptr<Chunk>& chunk = chunks_[key];
    if (chunk) return *chunk;
    chunk = std::make_unique<Chunk>();
    for (auto it = std::ranges::lower_bound(preset_, key << kChunkBits);
         it != preset_.end() && *it >> kChunkBits == key; ++it) {
      Put(WordIn(*chunk, *it), *it, preset_mark_);
    }
    return *chunk;
  }

  std::vector<uint64_t> preset_;
  uint8_t preset_mark_ = 0;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Chunk>> chunks_;
  std::vector<std::pair<uint64_t, Chunk*>> recent_{kRecentChunks};
};

}  // namespace whoholds::hooks::python
