#include "tracker/device/piece_log.h"

#include <utility>

namespace whoholds::tracker {

[[gnu::hot]] uint32_t PieceLog::Add(const recording::PieceRecord& piece) {
  if (free_.empty()) {
    slots_.push_back(context_.writer.Append(piece));
    return slots_.size() - 1;
  }
  const uint32_t slot = free_.back();
  free_.pop_back();
  *slots_[slot] = piece;
  return slot;
}

[[gnu::hot]] void PieceLog::End(uint32_t slot) {
  slots_[slot]->died = context_.clock.Recent();
  recent_.push_back(slot);
  if (recent_.size() <= kMostRecent) return;
  complete_since_ = slots_[recent_.front()]->died + 1;
  Retire(recent_.front());
  recent_.pop_front();
  __builtin_prefetch(slots_[recent_.front()]);
}

void PieceLog::Keep(Kept& kept, recording::DeviceInstant& instant) {
  instant.pieces_since = kept.since = complete_since_;
  instant.pieces_until = kept.until = context_.clock.Recent();
  for (const uint32_t slot : std::exchange(kept.slots, {})) Retire(slot);
}

[[gnu::hot]] void PieceLog::Retire(uint32_t slot) {
  for (Kept* kept : {&refusal_, &peak_}) {
    if (slots_[slot]->WasThereIn(kept->since, kept->until)) return kept->slots.push_back(slot);
  }
  slots_[slot]->size = 0;
  free_.push_back(slot);
}

}  // namespace whoholds::tracker
