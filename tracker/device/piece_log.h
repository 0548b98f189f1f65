// Keeps where the blocks and segments of one GPU lie, and where they lay in the time that led up to
// its peak and to its last refused request.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "recording/format/device_format.h"
#include "tracker/context.h"

namespace whoholds::tracker {

class PieceLog {
 public:
  // So many of the pieces that went before an instant are kept with it. A training step of a large
  // model makes some thousands.
  static constexpr size_t kMostRecent = 16'384;

  explicit PieceLog(Context& context) : context_(context) {}

  // Returns its slot, which is never zero.
  uint32_t Add(const recording::PieceRecord& piece);
  void End(uint32_t slot);
  bool HasFreeSlot() const { return !free_.empty(); }

  // These keep the present and the recent past, in place of what they kept before, and write down
  // what period that is.
  void KeepForPeak(recording::DeviceInstant& instant) { Keep(peak_, instant); }
  void KeepForRefusal(recording::DeviceInstant& instant) { Keep(refusal_, instant); }

 private:
  struct Kept {
    ProgramTime since;
    ProgramTime until;
    std::vector<uint32_t> slots;  // Of pieces that are no longer recent.
  };

  void Keep(Kept& kept, recording::DeviceInstant& instant);
  void Retire(uint32_t slot);

  Context& context_;
  std::vector<recording::PieceRecord*> slots_{nullptr};
  std::vector<uint32_t> free_;
  std::deque<uint32_t> recent_;  // In the order in which they went.
  ProgramTime complete_since_;
  Kept peak_;
  Kept refusal_;
};

}  // namespace whoholds::tracker
