#include "tracker/account/arena_log.h"

#include <xxhash.h>

#include <algorithm>

namespace whoholds::tracker {
namespace {

constexpr uint64_t kSmallestCheckedArena = kMiB;
constexpr size_t kMostCheckedArenas = 12;
constexpr size_t kArenaWindowSize = 256;

}  // namespace

// That of an arena which has gone is used again.
ArenaLog::Slot& ArenaLog::SlotOf(const Block& arena, std::span<Block* const> alive) {
  auto slot =
      std::ranges::find(slots_, arena.id, [](const Slot& each) { return each.record->block; });
  if (slot != slots_.end()) return *slot;
  const recording::ArenaRecord fresh{.block = arena.id, .size = arena.size, .stack = arena.stack};
  slot = std::ranges::find_if(slots_, [&](const Slot& each) {
    return std::ranges::count(alive, each.record->block, &Block::id) == 0;
  });
  if (slot == slots_.end()) return slots_.emplace_back(Slot{context_.writer.Append(fresh)});
  *slot->record = fresh;
  return *slot;
}

void ArenaLog::Check(std::vector<Block*> arenas) {
  const ProgramTime now = context_.clock.Recent();
  std::erase_if(arenas, [](const Block* arena) { return arena->size < kSmallestCheckedArena; });
  // Arenas double in size, so there are few. The older blocks beyond that are a model's weights.
  std::ranges::sort(arenas, std::greater(), &Block::id);
  arenas.resize(std::min(arenas.size(), kMostCheckedArenas));
  for (Block* arena : arenas) {
    Slot& slot = SlotOf(*arena, arenas);
    const uint64_t stride = arena->size / slot.hashes.size();
    for (size_t i = 0; i < slot.hashes.size(); ++i) {
      std::array<char, kArenaWindowSize> window{};
      ProgramTime& changed = slot.record->changed[i];
      if (!context_.reader.ReadResident({arena, i * stride}, window)) {
        changed = {};
        continue;
      }
      const uint64_t hash = XXH3_64bits(window.data(), window.size());
      if (hash != slot.hashes[i] && changed.IsSet()) slot.record->rewritten = now;
      if (hash != slot.hashes[i] || !changed.IsSet()) changed = now;
      slot.hashes[i] = hash;
    }
    slot.record->checked = now;
  }
}

}  // namespace whoholds::tracker
