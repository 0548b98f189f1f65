// What the launcher sees of the process tree from outside. It is kept beside the processes'
// recordings, in a file of the same layout whose header names no process.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "recording/format/job_format.h"
#include "recording/format/unwatched_format.h"

namespace whoholds::recording {

inline constexpr std::string_view kTreeSuffix = ".whoholds-tree";

// Tail: TimelineSamples of the tree's summed PSS.
struct TreeRecord {
  static constexpr RecordType kType = RecordType::kFirstOfJobs + 0;
  uint64_t wall_offset = 0;  // Added to a time, it gives nanoseconds since 1970.
  MachineTime started{};
  MachineTime last_poll{};
  uint64_t finished = 0;  // The launcher saw the program end.
  uint64_t sweeps = 0;    // How often the kernel was asked for PSS.
  // The tightest memory limit, and what could not be reclaimed under it, when that was closest.
  uint64_t limit = 0;
  uint64_t most_used = 0;
  uint64_t limit_is_cgroup = 0;
  uint64_t oom_kills = 0;
  uint64_t folded = 0;  // Ended workers whose recordings repeated others', and were deleted.
  // The most that was resident in any one process that was waited for, as the kernel has it.
  uint64_t largest_process = 0;
};

struct Usage {
  uint64_t rss = 0;
  uint64_t uss = 0;
  uint64_t pss = 0;
};

// One process, through all its execs. Tail: TimelineSamples of its PSS, then its name.
struct MemberRecord {
  static constexpr RecordType kType = RecordType::kFirstOfJobs + 1;
  int64_t pid = 0;
  int64_t parent = 0;
  MachineTime first_seen{};
  MachineTime last_seen{};
  uint32_t sample_count = 0;
  uint8_t gone = 0;
  uint8_t forked = 0;      // It called no exec.
  uint8_t oom_killed = 0;  // It went when the kernel's count of such kills rose.
  uint8_t reserved = 0;
  Usage base{};
  Usage most{};
  Usage last{};
  std::array<uint64_t, 2> unused{};
  CopiedSamples copied{};
  Sighting sighting{};
};

}  // namespace whoholds::recording
