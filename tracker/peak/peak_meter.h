// Finds the moment at which most was resident, and what it consisted of.
//
// The pages of libraries' files count in it, but do not choose it: the kernel can take them back,
// and torch alone touches over 100 MiB of them as it exits.
//
// Resident memory falls only when something is released, so that is when to measure.
#pragma once

#include <optional>

#include "tracker/blocks/block_table.h"
#include "tracker/blocks/file_table.h"

namespace whoholds::tracker {

class PeakMeter {
 public:
  PeakMeter(Context& context, BlockTable& blocks, FileTable& files)
      : context_(context), blocks_(blocks), files_(files) {}

  // Why resident memory is to be read now. Only a reading that may find a new peak is required.
  enum class Due : uint8_t { kNo, kRequired, kForTimeline, kExtra };
  Due DueBeforeRelease(uint64_t bytes);
  // False, with nothing counted, if DueBeforeRelease has to be asked.
  bool ReleaseWithoutAsking(uint64_t bytes);
  // For a block that is about to be resized, and may then take less.
  Due DueBeforeResize(uint64_t size);
  Due DueByTime();
  Due DueAtSleep();

  // A release that new blocks have made up for has ended no peak.
  void Added(uint64_t bytes) { released_ = SaturatingSub(released_, bytes); }
  void Released(uint64_t bytes) {
    level_for_ = SaturatingSub(level_for_, bytes);
    small_growth_ = SaturatingSub(small_growth_, bytes);
  }

  // A block that stood at the peak as one side of a copy is being freed. The allocator may keep its
  // pages, and then the next few kilobytes must not pass for a higher peak.
  void Vacated(Range addresses);

  // Small objects and blocks may go without a release that is large enough to ask about, so their
  // growth calls for readings too.
  void AddedSmall(uint64_t bytes) { small_growth_ += bytes; }

  struct Reading {
    platform::ProcessMemory memory;
    // Without what is still resident of vacated blocks, and with the libraries' pages of the peak.
    uint64_t in_use = 0;
    uint64_t without_code = 0;
    bool is_attributed = false;  // It is a new high, and the blocks' figures are fresh.
  };
  std::optional<Reading> Measure(Due due);
  // Makes the blocks' figures fresh.
  void UpdateResidency(uint64_t resident) { UpdateBlocks(resident, {}); }

 private:
  struct Vacant {
    Vacant Advanced(uint64_t /*bytes*/) const { return *this; }
    friend bool operator==(Vacant, Vacant) = default;
  };

  uint64_t Step() const;
  uint64_t LeastRelease() const;
  bool HasMarkRisen();
  uint64_t VacantBytes();
  bool UpdateCode(const platform::ProcessMemory& memory);
  void ScanFiles(const platform::ProcessMemory& memory);
  uint64_t UpdateBlocks(uint64_t resident, ProgramTime born_after);
  void Attribute(uint64_t resident, bool in_haste);
  void AddToTimeline(const recording::TimelineSample& sample);

  Context& context_;
  BlockTable& blocks_;
  FileTable& files_;
  recording::TimelineRecord* timeline_ = nullptr;
  IntervalMap<Vacant> vacated_;
  uint64_t most_in_use_ = 0;
  uint64_t level_for_ = 0;      // The peak goes on until this much more is released.
  uint64_t most_resident_ = 0;  // Without code, as is `most_in_use_`.
  bool has_fallen_ = false;     // Since then.
  uint64_t code_ = 0;
  uint64_t code_at_peak_ = 0;
  uint64_t file_at_scan_ = 0;
  uint64_t mapped_twice_ = 0;
  uint64_t small_growth_ = 0;  // Since the last reading.
  uint64_t hint_ = 0;
  uint64_t released_ = 0;       // Since the hint was last asked for, less what was added after.
  uint64_t calm_asks_ = 0;      // Since the peak last rose by much.
  uint64_t attributed_at_ = 0;  // The resident bytes then.
  ProgramTime attributed_when_;
  uint64_t unattributed_ = 0;  // When every block was last asked about.
  ProgramTime measured_at_;
  ProgramTime sampled_at_;  // The same, or when a sample was last refused.
};

}  // namespace whoholds::tracker
