// The tracker's events that come from the program's own calls, and not from hooks.

#include "platform/exclusive.h"
#include "tracker/tracker.h"

namespace whoholds::tracker {

bool Tracker::OnDeclare(Range addresses) {
  const Block* around = blocks_.Locate(addresses.begin).block;
  const Memory memory = around != nullptr ? around->memory : Memory::kPrivate;
  // The file table and the device ledger count the other kinds, and know nothing of such blocks.
  if (memory != Memory::kPrivate && memory != Memory::kShared) return false;
  // A heap block that is carved up has become a pool, whose free parts hold old bytes.
  ClearWay(addresses, false);
  Tick();
  AddBlock({.address = addresses.begin,
            .size = addresses.size(),
            .stack = CaptureStack(),
            .memory = memory,
            .allocator = Allocator::kDeclared});
  return true;
}

bool Tracker::OnDeclaredFree(Range addresses) {
  std::vector<uint64_t> starts;
  for (const auto& [range, place] : blocks_.HeapBlocksIn(addresses)) {
    if (place.offset == 0 && place.block->allocator == Allocator::kDeclared)
      starts.push_back(range.begin);
  }
  for (const uint64_t start : starts) OnFree(start);
  return !starts.empty();
}

void Tracker::OnQuestion() {
  constexpr Nanoseconds kLongestLook = 60 * kSecond;
  const Pause pause(context_.clock);
  platform::ShareOwnDescriptors([&] {
    // What is alive now is reported whatever its age, so young blocks are searched for too.
    Look(true, ContentSearch::Occasion::kRest, kLasting);
    files_.ScanAll();
    if (context_.can_compare) provenance_.Peek(kLongestLook);
  });
  context_.NoteOwnMemory();
}

}  // namespace whoholds::tracker
