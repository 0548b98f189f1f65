// A thread that this one traces: how to stop it unnoticed, and its registers. Each processor's
// folder has the code, which makes only raw system calls and allocates nothing.
#pragma once

#include <sys/syscall.h>
#include <sys/user.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "platform/threads.h"

namespace whoholds::platform {

// The system call in which a thread was blocked just before its stop. It is read only on a
// processor whose registers do not show that afterwards.
struct BlockedCall {
  int64_t number = -1;
  std::array<uint64_t, 6> arguments{};
  uint64_t sp = 0;
  uint64_t pc = 0;
};

struct ThreadStop {
  user_regs_struct registers{};
  int64_t call = -1;  // The system call that it is in, or has just left.
  bool was_blocked = false;
};

// Asks a thread that has been seized to stop.
BlockedCall InterruptThread(int64_t thread);

// Once it has stopped. The kernel restarts most calls after a stop, but lets a few fail with EINTR.
// This makes those start again too, with their whole timeout. Empty if the thread has gone.
std::optional<ThreadStop> ExamineStop(int64_t thread, const BlockedCall& before);

ThreadState StateOf(int64_t thread, const ThreadStop& stop);

bool ReadRegisters(int64_t thread, user_regs_struct& out);
bool WriteRegisters(int64_t thread, const user_regs_struct& registers);
Registers PlaceOf(const user_regs_struct& registers);

// The few that ExamineStop restarts, of those that every processor has.
inline bool FailsAfterStop(int64_t call) {
  constexpr int64_t kEpollPwait2 = 441;
  constexpr auto kCalls = std::to_array<int64_t>(
      {SYS_epoll_pwait, kEpollPwait2, SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop,
       SYS_io_getevents, SYS_read, SYS_readv, SYS_write, SYS_writev, SYS_accept, SYS_accept4,
       SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_sendto, SYS_sendmsg, SYS_sendmmsg});
  return std::ranges::find(kCalls, call) != kCalls.end();
}

}  // namespace whoholds::platform
