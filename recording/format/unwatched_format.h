// What is known of a process that has no recording of its own.
#pragma once

#include <cstdint>
#include <string_view>

#include "platform/obstacle.h"
#include "recording/format/format.h"

namespace whoholds::recording {

using platform::Obstacle;

inline constexpr std::string_view kUnwatchedSuffix = ".whoholds-unwatched";

// A program was started without the library. Whoever started it leaves this alone in a file, whose
// header names no process. Tail: host, program.
struct UnwatchedRecord {
  static constexpr RecordType kType = RecordType::kFirstOfJobs + 16;
  int64_t pid = 0;
  MachineTime started{};
  Obstacle obstacle{};
  std::array<uint8_t, 7> reserved{};
};

// What the launcher could tell from outside.
struct Sighting {
  uint64_t high_water = 0;  // Of the last program that the process ran. Zero before any exec.
  uint32_t user = 0;
  Obstacle obstacle{};
  // It records for this run, but in a namespace where it has another id or host name.
  uint8_t has_alias = 0;
  uint8_t lacks_recording = 0;  // When last inspected, it had none mapped.
  uint8_t has_chosen_name = 0;  // It is not its file's name, so it could be any text.
};

}  // namespace whoholds::recording
