// Adds up what the hooks see being reserved and charged. Use it only inside Observe.
#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "recording/format/commit_format.h"
#include "tracker/blocks/interval_map.h"
#include "tracker/blocks/pointer_filter.h"
#include "tracker/events.h"

namespace whoholds::hooks::win32 {

using recording::StackId;

// The heap blocks that are charged. The tracker's own filter lacks one that an allocator carved up.
inline constinit tracker::PointerFilter charged_pointers;

struct Reservation {
  Range range;
  StackId stack{};
  bool is_pool = false;

  Reservation Advanced(uint64_t /*bytes*/) const { return *this; }
  friend bool operator==(const Reservation&, const Reservation&) = default;
};

struct Committer {
  StackId stack{};

  Committer Advanced(uint64_t /*bytes*/) const { return *this; }
  friend bool operator==(Committer, Committer) = default;
};

class CommitLedger {
 public:
  // The one for the tracker's recording.
  static CommitLedger& Of(tracker::Tracker& tracker);

  explicit CommitLedger(recording::Writer& writer);
  CommitLedger(const CommitLedger&) = delete;
  CommitLedger& operator=(const CommitLedger&) = delete;
  ~CommitLedger();

  void OnHeapBlock(const void* heap, Range addresses, StackId stack);
  // Returns what was on record there, which may be nothing.
  struct HeapBlock {
    const void* heap = nullptr;
    uint64_t size = 0;
    StackId stack{};
  };
  HeapBlock OnHeapFree(uint64_t address);
  std::vector<uint64_t> BlocksOf(const void* heap) const;

  void OnReserve(const Reservation& reservation);
  std::optional<Reservation> ReservationAt(uint64_t address) const;
  // The parts of the range that are not committed yet.
  std::vector<Range> Uncommitted(Range addresses) const;
  void OnCommit(Range addresses, StackId stack);
  void OnDecommit(Range addresses);
  void OnRelease(Range addresses);

  void OnCopyOnWriteView(Range addresses, StackId stack, recording::FileId file);
  void OnUnmap(uint64_t address);

  // Asks the system now, and not only when the series wants another sample.
  void Sample();

 private:
  using Kind = uint64_t recording::Charges::*;

  struct View {
    uint64_t size = 0;
    StackId stack{};
    recording::CommitFileRecord* file = nullptr;
  };

  recording::CommitSiteRecord& SiteOf(StackId stack);
  void Charge(StackId stack, Kind kind, int64_t bytes);

  recording::Writer& writer_;
  const recording::Header* header_ = &writer_.header();
  recording::CommitRecord* record_;
  absl::flat_hash_map<StackId, recording::CommitSiteRecord*> sites_;
  absl::flat_hash_map<recording::FileId, recording::CommitFileRecord*> files_;
  absl::flat_hash_map<uint64_t, HeapBlock> heap_blocks_;
  absl::flat_hash_map<uint64_t, View> views_;
  tracker::IntervalMap<Reservation> reservations_;
  tracker::IntervalMap<Committer> committed_;
  uint64_t reserved_ = 0;
  uint64_t sampled_peak_ = 0;
  tracker::MachineTime next_sample_;
};

}  // namespace whoholds::hooks::win32
