// Finds a function's unwind rules. libgcc's own search takes the loader's lock unless it was built
// for glibc 2.35, so in the shim the linker sends its calls here.
#pragma once

#include <cstdint>
#include <optional>

namespace whoholds::platform {

struct FrameEntry {
  uint64_t address = 0;  // Of the FDE in .eh_frame.
  uint64_t function = 0;
};

std::optional<FrameEntry> FindFrameEntry(uint64_t pc);

}  // namespace whoholds::platform
