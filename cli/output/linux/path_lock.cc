#include "cli/output/path_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

namespace whoholds::cli {

// A network file system locks only what is open for writing.
PathLock::PathLock(const std::filesystem::path& path)
    : handle_(open(path.c_str(), O_RDWR | O_CLOEXEC)) {
  if (handle_ < 0) handle_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  TEMP_FAILURE_RETRY(flock(handle_, LOCK_EX));
}

PathLock::~PathLock() {
  if (handle_ >= 0) close(handle_);
}

bool PathLock::IsHeld(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool held = flock(descriptor, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  close(descriptor);
  return held;
}

}  // namespace whoholds::cli
