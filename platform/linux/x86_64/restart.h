// Hides from a traced thread that it was stopped in a system call.
#pragma once

#include <sys/syscall.h>
#include <sys/user.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>

namespace whoholds::platform {

// The kernel restarts most calls after a stop, but lets these fail with EINTR. This makes them
// start again too, with their whole timeout, unless a signal's handler runs first. True if it
// changed the registers.
inline bool RestartInterruptedCall(user_regs_struct& registers) {
  constexpr int64_t kRestartUnlessHandled = -514;  // The kernel's ERESTARTNOHAND.
  constexpr int64_t kEpollPwait2 = 441;
  constexpr auto kCalls =
      std::to_array<int64_t>({SYS_epoll_wait, SYS_epoll_pwait, kEpollPwait2, SYS_rt_sigtimedwait,
                              SYS_semop, SYS_semtimedop, SYS_io_getevents, SYS_read, SYS_readv,
                              SYS_write, SYS_writev, SYS_accept, SYS_accept4, SYS_recvfrom,
                              SYS_recvmsg, SYS_recvmmsg, SYS_sendto, SYS_sendmsg, SYS_sendmmsg});
  if (static_cast<int64_t>(registers.rax) != -EINTR ||
      std::ranges::find(kCalls, static_cast<int64_t>(registers.orig_rax)) == kCalls.end()) {
    return false;
  }
  registers.rax = kRestartUnlessHandled;
  return true;
}

}  // namespace whoholds::platform
