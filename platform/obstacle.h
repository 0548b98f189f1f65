// Why a process cannot be watched.
#pragma once

#include <cstdint>

namespace whoholds::platform {

// The numbers are part of the recording's format, so new ones go at the end.
enum class Obstacle : uint8_t {
  kNone,
  // Its file tells these.
  kStatic,
  kPrivileged,
  k32Bit,
  kOtherProcessor,
  kMusl,
  kOlderGlibc,
  kOtherLibc,
  kUnreadable,
  // Its surroundings tell these.
  kLibraryOutOfReach,
  kOtherUser,
  kOtherRoot,
  kOtherRun,
  kFilter,
};

}  // namespace whoholds::platform
