#include "hooks/libc/interruption.h"

#include <array>
#include <csignal>
#include <cstdint>
#include <utility>

#include "platform/linux/syscall.h"

namespace whoholds::hooks {
namespace {

using platform::Syscall;

thread_local platform::Nanoseconds last_deadline = 0;

uint64_t HandlerOf(int signal) {
  std::array<uint64_t, 4> action{};
  Syscall(SYS_rt_sigaction, signal, nullptr, action.data(), 8);
  return action[0];
}

bool HasHandler(int signal) { return HandlerOf(signal) > reinterpret_cast<uint64_t>(SIG_IGN); }

}  // namespace

bool HasDefaultAction(int signal) {
  return HandlerOf(signal) == reinterpret_cast<uint64_t>(SIG_DFL);
}

// Another of its threads may have taken the signal, which leaves no trace here. But after an EINTR
// the interpreter looks for signals itself, and then sleeps until the same time.
bool MustInterpreterRetry(platform::Nanoseconds deadline, absl::FunctionRef<void()> work) {
  if (std::exchange(last_deadline, deadline) == deadline) return false;
  work();
  return true;
}

bool IsInterruptedDuring(absl::FunctionRef<void()> work) {
  // But for glibc's own two: a thread in setuid waits for them, and may hold the GIL.
  const uint64_t all = ~(uint64_t{3} << 31);
  uint64_t blocked = 0;
  uint64_t pending = 0;
  Syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &blocked, 8);
  work();
  Syscall(SYS_rt_sigpending, &pending, 8);
  bool is_interrupted = false;
  for (int signal = 1; signal <= 64; ++signal)
    is_interrupted |= ((pending & all & ~blocked) >> (signal - 1) & 1) != 0 && HasHandler(signal);
  Syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, nullptr, 8);
  return is_interrupted;
}

}  // namespace whoholds::hooks
