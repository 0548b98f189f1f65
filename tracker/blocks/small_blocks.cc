#include "tracker/blocks/small_blocks.h"

#include <array>
#include <bit>
#include <utility>

#include "platform/regions.h"

namespace whoholds::tracker::small_blocks {
namespace {

using Bits = std::atomic<uint64_t>;

constexpr uint64_t kWord = 8;
constexpr uint64_t kLine = 64 * kWord;  // The heap that one set of bits describes.
constexpr uint64_t kChunkSize = 256 * kMiB;
constexpr uint64_t kLinesPerGroup = 256;

struct Line {
  Bits firsts;
  Bits lasts;
};

struct Chunk {
  std::array<Line, kChunkSize / kLine> lines;
  std::array<Bits, kChunkSize / kLine> covered;
  // So that a scan touches only the pages that are in use.
  std::array<std::atomic<bool>, kChunkSize / kLine / kLinesPerGroup> groups_in_use;
};

struct Directory {
  std::array<std::atomic<Chunk*>, kEndOfUsualAddresses / kChunkSize> chunks;
  std::array<Bits, kEndOfUsualAddresses / kChunkSize / 64> in_use;
};

Directory* directory = nullptr;
std::atomic<bool> incomplete{false};

constexpr auto kRelaxed = std::memory_order_relaxed;

uint64_t LineOf(uint64_t address) { return address % kChunkSize / kLine; }
uint64_t BitOf(uint64_t address) { return uint64_t{1} << (address / kWord % 64); }

Chunk* Find(uint64_t address) {
  return address < kEndOfUsualAddresses ? directory->chunks[address / kChunkSize].load() : nullptr;
}

Chunk* FindOrMake(uint64_t address) {
  Chunk* chunk = Find(address);
  if (chunk != nullptr) return chunk;
  const uint64_t index = address / kChunkSize;
  auto* made = static_cast<Chunk*>(address < kEndOfUsualAddresses && !incomplete
                                       ? platform::ReserveOwnMemory(sizeof(Chunk))
                                       : nullptr);
  if (made == nullptr) {
    incomplete = true;
    return nullptr;
  }
  directory->in_use[index / 64] |= uint64_t{1} << (index % 64);
  return directory->chunks[index].compare_exchange_strong(chunk, made) ? made : chunk;
}

// Most changes are none, and a load is far cheaper than a locked write.
void Set(Bits& bits, uint64_t mask) {
  if ((bits.load(kRelaxed) & mask) != mask) bits.fetch_or(mask, kRelaxed);
}
void Clear(Bits& bits, uint64_t mask) {
  if ((bits.load(kRelaxed) & mask) != 0) bits.fetch_and(~mask, kRelaxed);
}

// Calls `visit(address of the line, mask of the range's words in it)`.
template <typename Visit>
void ForEachLine(Range range, Visit visit) {
  for (uint64_t line = RoundDown(range.begin, kLine); line < range.end; line += kLine) {
    const Range part = range.Clip(Range::Of(line, kLine));
    visit(line, (BitOf(part.end - 1) * 2) - BitOf(part.begin));
  }
}

template <typename Visit>
void ForEachChunk(Visit visit) {
  for (size_t i = 0; directory != nullptr && i < directory->in_use.size(); ++i) {
    for (uint64_t bits = directory->in_use[i]; bits != 0; bits &= bits - 1) {
      const uint64_t base = ((i * 64) + std::countr_zero(bits)) * kChunkSize;
      if (Chunk* chunk = Find(base)) visit(base, *chunk);
    }
  }
}

void Forget() {
  ForEachChunk([](uint64_t, Chunk& chunk) { platform::ZeroOwnMemory(&chunk, sizeof chunk); });
}

}  // namespace

void Follow() {
  Forget();
  if (directory == nullptr)
    directory = static_cast<Directory*>(platform::ReserveOwnMemory(sizeof(Directory)));
  incomplete = directory == nullptr;
  followed = directory != nullptr;
}

void StopFollowing() {
  followed = false;
  Forget();
}

bool AreIncomplete() { return incomplete; }

void Add(Range block) {
  block.end = std::max(block.end, block.begin + 1);
  ForEachLine(block, [&](uint64_t address, uint64_t mask) {
    Chunk* chunk = FindOrMake(address);
    if (chunk == nullptr) return;
    const uint64_t index = LineOf(address);
    const Range line = Range::Of(address, kLine);
    const uint64_t first = line.Contains(block.begin) ? BitOf(block.begin) : 0;
    const uint64_t last = line.Contains(block.end - 1) ? BitOf(block.end - 1) : 0;
    // Whatever is still on record there was released by a call that no hook saw.
    Clear(chunk->lines[index].firsts, mask & ~first);
    Clear(chunk->lines[index].lasts, mask & ~last);
    Set(chunk->lines[index].lasts, last);
    Set(chunk->lines[index].firsts, first);
    Set(chunk->covered[index], mask);
    std::atomic<bool>& in_use = chunk->groups_in_use[index / kLinesPerGroup];
    if (!in_use.load(kRelaxed)) in_use.store(true, kRelaxed);
  });
}

uint64_t Remove(uint64_t address) {
  Chunk* chunk = Find(address);
  if (chunk == nullptr || !chunk->groups_in_use[LineOf(address) / kLinesPerGroup].load(kRelaxed))
    return 0;
  Bits& firsts = chunk->lines[LineOf(address)].firsts;
  if ((firsts.load(kRelaxed) & BitOf(address)) == 0) return 0;
  firsts.fetch_and(~BitOf(address), kRelaxed);
  uint64_t from = ~(BitOf(address) - 1);
  for (uint64_t line = RoundDown(address, kLine); (chunk = Find(line)) != nullptr; line += kLine) {
    Bits& lasts = chunk->lines[LineOf(line)].lasts;
    const uint64_t later = lasts.load(kRelaxed) & std::exchange(from, ~uint64_t{0});
    if (later == 0) continue;
    lasts.fetch_and(~(later & -later), kRelaxed);
    return line + ((std::countr_zero(later) + 1) * kWord) - address;
  }
  return 0;
}

void Cover(Range block) {
  ForEachLine(block, [](uint64_t address, uint64_t mask) {
    if (Chunk* chunk = FindOrMake(address)) Set(chunk->covered[LineOf(address)], mask);
  });
}

void ForEachUncoveredRun(Range range, absl::FunctionRef<void(Range)> visit) {
  Range run;
  ForEachLine(range, [&](uint64_t address, uint64_t mask) {
    const Chunk* chunk = Find(address);
    if (chunk != nullptr) mask &= ~chunk->covered[LineOf(address)].load(kRelaxed);
    for (; mask != 0; mask &= mask - 1) {
      const uint64_t word = address + (std::countr_zero(mask) * kWord);
      if (word != run.end && !run.empty()) visit(run);
      run = {word == run.end ? run.begin : word, word + kWord};
    }
  });
  if (!run.empty()) visit(run);
}

void ForEach(absl::FunctionRef<void(Range)> visit) {
  uint64_t open = 0;
  ForEachChunk([&](uint64_t base, const Chunk& chunk) {
    for (uint64_t index = 0; index < chunk.lines.size(); ++index) {
      if (!chunk.groups_in_use[index / kLinesPerGroup].load(kRelaxed)) {
        index += kLinesPerGroup - 1;
        open = 0;
        continue;
      }
      const uint64_t firsts = chunk.lines[index].firsts.load(kRelaxed);
      const uint64_t lasts = chunk.lines[index].lasts.load(kRelaxed);
      for (uint64_t both = firsts | lasts; both != 0; both &= both - 1) {
        const uint64_t word = base + (index * kLine) + (std::countr_zero(both) * kWord);
        if ((firsts & BitOf(word)) != 0) open = word;
        if ((lasts & BitOf(word)) != 0 && open != 0) visit({std::exchange(open, 0), word + kWord});
      }
    }
  });
}

}  // namespace whoholds::tracker::small_blocks
