// Names one state of one file, and tells nothing of what it holds.
#pragma once

#include <cstdint>

namespace whoholds::platform {

// Times are nanoseconds since 1970. All zero is no file.
struct FileStamp {
  uint64_t inode = 0;
  uint64_t modified = 0;
  // The system sets it at every write or move. No archive can, so a stranger cannot foretell it.
  uint64_t changed = 0;

  friend bool operator==(const FileStamp&, const FileStamp&) = default;
};

// From ticks of 100 ns since 1601.
constexpr uint64_t FromWindowsTime(uint64_t ticks) {
  constexpr uint64_t kTicksAt1970 = 116'444'736'000'000'000;
  return ticks > kTicksAt1970 ? (ticks - kTicksAt1970) * 100 : 0;
}

}  // namespace whoholds::platform
