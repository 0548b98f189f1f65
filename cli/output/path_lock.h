// Lets launchers take turns, and shows which of them still run.
#pragma once

#include <cstdint>
#include <filesystem>

namespace whoholds::cli {

// An advisory lock on a file or folder, which the kernel drops if the launcher is killed. Where the
// file system has no locks, every rank takes itself for the last, and the true last still writes
// last.
class PathLock {
 public:
  explicit PathLock(const std::filesystem::path& path);
  PathLock(const PathLock&) = delete;
  PathLock& operator=(const PathLock&) = delete;
  ~PathLock();

  static bool IsHeld(const std::filesystem::path& path);

 private:
  intptr_t handle_;
};

}  // namespace whoholds::cli
