#include "platform/linux/traced_thread.h"

#include <sys/ptrace.h>

#include <cerrno>
#include <cstring>

#include "platform/linux/syscall.h"

namespace whoholds::platform {

BlockedCall InterruptThread(int64_t thread) {
  Syscall(SYS_ptrace, PTRACE_INTERRUPT, thread, 0, 0);
  return {};
}

std::optional<ThreadStop> ExamineStop(int64_t thread, const BlockedCall& /*before*/) {
  // The kernel's results for a call that it will restart begin at ERESTARTSYS.
  constexpr int64_t kFirstRestart = -512;
  constexpr int64_t kRestartUnlessHandled = -514;
  ThreadStop stop;
  user_regs_struct& r = stop.registers;
  if (!ReadRegisters(thread, r)) return std::nullopt;
  stop.call = static_cast<int64_t>(r.orig_rax);
  if (static_cast<int64_t>(r.rax) == -EINTR &&
      (FailsAfterStop(stop.call) || stop.call == SYS_epoll_wait)) {
    r.rax = kRestartUnlessHandled;
    WriteRegisters(thread, r);
  }
  stop.was_blocked = stop.call >= 0 && static_cast<int64_t>(r.rax) <= kFirstRestart;
  return stop;
}

ThreadState StateOf(int64_t thread, const ThreadStop& stop) {
  constexpr uint64_t kRedZone = 128;
  const user_regs_struct& r = stop.registers;
  ThreadState state{.id = thread,
                    .at = PlaceOf(r),
                    .stack_from = r.rsp - kRedZone,
                    .control_block = r.fs_base,
                    .registers = {r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                                  r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15}};
  // No vector register outlives a call, so there they hold only leftovers.
  user_fpregs_struct vectors{};
  if (stop.call < 0 && Syscall(SYS_ptrace, PTRACE_GETFPREGS, thread, 0, &vectors) == 0)
    std::memcpy(&state.registers[16], vectors.xmm_space, sizeof vectors.xmm_space);
  return state;
}

bool ReadRegisters(int64_t thread, user_regs_struct& out) {
  return Syscall(SYS_ptrace, PTRACE_GETREGS, thread, 0, &out) == 0;
}

bool WriteRegisters(int64_t thread, const user_regs_struct& registers) {
  return Syscall(SYS_ptrace, PTRACE_SETREGS, thread, 0, &registers) == 0;
}

Registers PlaceOf(const user_regs_struct& registers) {
  return {.pc = registers.rip, .sp = registers.rsp, .fp = registers.rbp};
}

}  // namespace whoholds::platform
