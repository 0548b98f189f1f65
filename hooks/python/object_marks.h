// Two bits for each object of a heap, kept beside it: writing to the objects would change them.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "absl/container/flat_hash_map.h"

namespace whoholds::hooks::python {

// No two objects start in the same 16 bytes.
class ObjectMarks {
 public:
  uint8_t Get(uint64_t address) { return (Word(address) >> Shift(address)) & 3; }

  void Set(uint64_t address, uint8_t mark) {
    uint64_t& word = Word(address);
    word = (word & ~(uint64_t{3} << Shift(address))) | (uint64_t{mark} << Shift(address));
  }

 private:
  static constexpr int kChunkBits = 16;
  using Chunk = std::array<uint64_t, (size_t{1} << kChunkBits) / 16 / 32>;

  static uint64_t Shift(uint64_t address) { return address / 16 % 32 * 2; }

  uint64_t& Word(uint64_t address) {
    const uint64_t key = address >> kChunkBits;
    auto& [recent_key, chunk] = recent_[key % recent_.size()];
    if (chunk == nullptr || recent_key != key) {
      std::unique_ptr<Chunk>& stored = chunks_[key];
      if (!stored) stored = std::make_unique<Chunk>();
      recent_key = key;
      chunk = stored.get();
    }
    return (*chunk)[address / 16 / 32 % chunk->size()];
  }

  absl::flat_hash_map<uint64_t, std::unique_ptr<Chunk>> chunks_;
  std::array<std::pair<uint64_t, Chunk*>, 256> recent_{};
};

}  // namespace whoholds::hooks::python
