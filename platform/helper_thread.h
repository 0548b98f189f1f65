// One thread of the shim's own, for calls that the asking thread may not make itself.
#pragma once

#include <array>
#include <cstdint>

#include "platform/process.h"

namespace whoholds::platform {

// All by value, since whoever asked may give up waiting.
struct Errand {
  static constexpr size_t kWords = 160;

  void (*work)(Errand&) = nullptr;
  std::array<uint64_t, kWords> words{};
};

// Only in a process that has threads already, and not inside RunExclusive. False if there is none.
bool StartHelperThread();

// Copies the words back when the work is done. False if that takes longer than `limit`, or if this
// process has no helper, as a forked child has not.
bool RunOnHelperThread(Errand& errand, Nanoseconds limit);

}  // namespace whoholds::platform
