// Commit charge: what Windows has promised to back with memory or the paging file, whether or not
// it is resident. Only recordings from Windows have these records, and all are updated in place.
#pragma once

#include <array>
#include <cstdint>

#include "recording/format/format.h"

namespace whoholds::recording {

// What the hooks saw being charged, in pieces of at least the minimum size.
struct Charges {
  uint64_t heap = 0;           // Live blocks of the heaps, and so of malloc and new.
  uint64_t pages = 0;          // Committed through VirtualAlloc.
  uint64_t copy_on_write = 0;  // Views, which are charged in full before a byte is read.

  constexpr uint64_t Total() const { return heap + pages + copy_on_write; }
};

// One for each process.
struct CommitRecord {
  static constexpr RecordType kType = RecordType::kFirstOfCommit + 0;
  // The system's own figures. They mean nothing unless this is 1, which it never is under Wine.
  uint64_t system_is_known = 0;
  uint64_t system_peak = 0;
  uint64_t system_last = 0;
  // The hooks' sum, which is a lower bound.
  Charges at_peak;
  Charges last;
  MachineTime peak_time{};
  uint64_t peak_serial = 0;
  uint64_t most_reserved = 0;  // Address space from VirtualAlloc, committed or not.
  // As in a TimelineRecord. A sample has only `kernel[0]`: the system's figure while that is known,
  // else the hooks' sum.
  uint64_t count = 0;
  uint64_t interval = 0;
  std::array<TimelineSample, 128> samples{};
};

// All that one stack charged. Pages count for the stack that committed them.
struct CommitSiteRecord {
  static constexpr RecordType kType = RecordType::kFirstOfCommit + 1;
  StackId stack{};
  uint32_t reserved = 0;
  Charges live;
  Charges most;  // Each of the three at its own highest.
  // What was live at the process's peak: this if `peak_serial` is the CommitRecord's, else `live`.
  Charges at_peak;
  uint64_t peak_serial = 0;
  uint64_t live_reserved = 0;
  uint64_t most_reserved = 0;
};

struct CommitFileRecord {
  static constexpr RecordType kType = RecordType::kFirstOfCommit + 2;
  FileId file{};
  uint32_t reserved = 0;
  uint64_t copy_on_write = 0;       // In its views that are mapped now,
  uint64_t most_copy_on_write = 0;  // and the most at one time.
};

}  // namespace whoholds::recording
