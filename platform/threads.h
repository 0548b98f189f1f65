// Where each thread of this process stands, for a scan of its registers and stack.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "platform/exclusive.h"

namespace whoholds::platform {

struct ThreadState {
  int64_t id = 0;
  Registers at;
  uint64_t stack_from = 0;     // The lowest address of the stack that may be in use.
  uint64_t control_block = 0;  // Its thread pointer, beside which its thread-locals lie.
  std::array<uint64_t, 96> registers{};
};

// The calling thread as it was when it entered the shim, or, with `at_exit`, libc's exit. What
// those frames hold is left over from earlier calls. Call it outside RunExclusive.
ThreadState CallingThread(bool at_exit);

// Holds all other threads still while it exists. Only inside RunExclusive, and not inside
// WithOwnDescriptors. A short-lived process traces them; no signal or wait() shows it.
class StoppedThreads {
 public:
  StoppedThreads();
  StoppedThreads(const StoppedThreads&) = delete;
  StoppedThreads& operator=(const StoppedThreads&) = delete;
  ~StoppedThreads();

  // False if the system forbids tracing, or a debugger is at it already. Then none is stopped.
  bool complete() const { return complete_; }
  std::span<const ThreadState> threads() const;

 private:
  struct Tracer;

  bool Stop(size_t most, bool with_permission);
  void Resume();

  std::unique_ptr<Tracer> tracer_;
  bool complete_ = false;
};

}  // namespace whoholds::platform
