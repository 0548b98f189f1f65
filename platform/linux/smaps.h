// Reads a process's smaps file, for systems that lack the kernel's quicker and finer counts.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "platform/range.h"

namespace whoholds::platform {

struct MappingCounts {
  enum class Backing : uint8_t { kNone, kFile, kSharedMemory };

  Range range;
  Backing backing = Backing::kNone;
  // In bytes.
  uint64_t resident = 0;
  uint64_t proportional = 0;
  uint64_t anonymous = 0;
  uint64_t unshared = 0;
};

std::vector<MappingCounts> ParseSmaps(std::string_view text);

}  // namespace whoholds::platform
