// Which of the host's threads is at work, without a system call each time.
#pragma once

#include <cstdint>
#include <utility>

#include "platform/process.h"

namespace whoholds::platform {

// `process` is this one's id, since a fork gives the thread another. Inside WithOwnDescriptors it
// is still the thread that entered, and not the task that borrows its thread-locals.
inline uint32_t HostThreadId(int64_t process) {
  static constinit thread_local std::pair<int64_t, uint32_t> known;
  if (known.first != process) known = {process, ThreadId()};
  return known.second;
}

}  // namespace whoholds::platform
