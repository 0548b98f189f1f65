// The shortcut for a loop's short-lived blocks.
//
// A stack is routine once it has made and freed its blocks for some rounds, never held more than
// before, and never held enough for a finding. Its next blocks are only noted in a short list, and
// most are freed there. One is entered in the tracker's tables, with the stack, id and time of its
// birth, before anybody looks at it, and at the first full event after it has lasted. So all that
// is lost is a copy into such a block on the host. A stack whose copies last, or lead to ones that
// do, is not routine. A tensor on a GPU is in that GPU's figures and its piece log all the while.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "tracker/blocks/block.h"
#include "tracker/device/device_ledger.h"

namespace whoholds::tracker {

struct Core;

class Routine {
 public:
  explicit Routine(Core& core);

  // The shortcuts. Each returns false if the tracker must hear of the event. No new seccomp filter
  // is looked for before them, so they ask the system only for the time, the thread's id and
  // memory.
  bool Allocate(Range addresses, Allocator allocator);
  bool AllocateOnDevice(Range addresses, int device);
  bool Free(uint64_t address);
  bool CopyInto(uint64_t address);
  bool UseInBackward(uint64_t address);

  // The rest is for the tracker.

  // What a failed shortcut has found out in this event.
  std::optional<StackId> TakeStack() { return std::exchange(stack_, std::nullopt); }
  // Zero unless a noted block starts there.
  uint64_t SizeAt(uint64_t address);
  // That block is freed, and the account has heard of its fall. False if it is no longer noted.
  bool Drop(uint64_t address);

  // Each moves noted blocks to the tables: those at these addresses, the old ones, or all.
  void Enter(Range addresses);
  void EnterLasting();
  void EnterAll();

  // Of the blocks in the tables.
  void OnAdded(const Block& block);
  void OnResized(const Block& block, uint64_t old_size);
  void OnFreeing(const Block& block);
  void OnRemoved(const Block& block);

  // In a forked child, whose stacks have no history.
  void Forget();

 private:
  struct Site {
    uint64_t live = 0;  // Bytes, in the list or the tables.
    uint64_t most = 0;
    uint64_t uneventful = 0;  // Freed young since its last change.
    recording::AllocationSiteRecord* record = nullptr;
  };
  struct Noted {
    Range addresses;
    BlockId id{};
    ProgramTime born;
    StackId stack{};
    uint32_t thread = 0;
    Allocator allocator = Allocator::kMalloc;
    bool is_copy = false;
    bool is_used_by_backward = false;
    DeviceLedger::Entries on_device{};

    bool IsOnDevice() const { return on_device.site != nullptr; }
  };
  using Iterator = std::vector<Noted>::iterator;

  // The present time, if the calling stack is routine and may have one more such block.
  std::optional<ProgramTime> Admit(Range addresses);
  Noted& Note(Range addresses, Allocator allocator, ProgramTime now);
  bool Counts(const Block& block) const;
  Site& SiteOf(StackId stack);
  Iterator Find(uint64_t address);
  Noted Take(Iterator block);
  void Retire(Iterator block);
  void Enter(Iterator block);

  Core& core_;
  std::vector<Site> sites_;   // By stack.
  std::vector<Noted> noted_;  // Oldest first.
  std::optional<StackId> stack_;
};

}  // namespace whoholds::tracker
