// What the OS says about other processes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "platform/memory_limit.h"
#include "recording/format/format.h"

namespace whoholds::cli {

using Pid = int;

// Sorted. One that has ended may stay in the list for a second.
std::vector<Pid> ListProcessIds();

struct ProcessStat {
  std::string name;
  Pid parent = 0;
  bool forked = false;  // It has called no exec.
  bool ending = false;
  uint64_t faults = 0;
  uint64_t birth = 0;  // Tells it from a later process with the same id.
};
std::optional<ProcessStat> ReadStat(Pid pid);

// From counters, so it costs microseconds. Empty once the process has given up its memory.
struct Residency {
  recording::BytesByMemory rss{};
  uint64_t high_water = 0;

  friend bool operator==(const Residency&, const Residency&) = default;
};
std::optional<Residency> ReadResidency(Pid pid);

// The kernel walks the page tables for it, at some 10 ms a gigabyte. Windows has none.
struct Shares {
  recording::BytesByMemory pss{};
  uint64_t uss = 0;
};
std::optional<Shares> ReadShares(Pid pid);

// Of those that apply to this process and its children, the one with the least room.
platform::MemoryLimit TightestLimit();
// How many processes the OOM killer has ended so far, in this cgroup or else on the machine.
uint64_t CountOomKills();

}  // namespace whoholds::cli
