#include "cli/attach/linux/round_trip.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <csignal>
#include <tuple>

// It does not return by rt_sigreturn, which needs kilobytes of the thread's stack, and makes the
// kernel forget how much of a sleep is left.
asm(R"(
  .pushsection .rodata
  .hidden whoholds_trip, whoholds_trip_call, whoholds_trip_half_way, whoholds_trip_nearly_back
  .hidden whoholds_trip_end
whoholds_trip:
  syscall                   # mmap, as Departure has set it up
  mov %rax, %r12
  mov %rsi, %rbp
  test %rax, %rax
  js 2f
  or $-1, %eax
  or $-1, %edx
  xsave64 (%r12)
  fninit
  lea (%r12,%rbp), %rsp
  call *%r13                # __errno_location
  mov %rax, %r13
  mov (%r13), %r14d
  jmp 1f
whoholds_trip_call:
  call *%r15
  mov %rax, %r15
1:
  mov $39, %eax             # getpid
  syscall
whoholds_trip_half_way:
  mov %r14d, (%r13)
  or $-1, %eax
  or $-1, %edx
  xrstor64 (%r12)
  mov %rbx, %rsp
2:
  mov %r12, %rdi
  mov %rbp, %rsi
  mov $11, %eax             # munmap
  syscall
whoholds_trip_nearly_back:
  # As the kernel would, let the interrupted call fail if a handler is about to run.
  lea -32(%rsp), %rdi
  mov $8, %esi
  mov %esi, %r10d
  mov $127, %eax            # rt_sigpending
  syscall
  mov (%rdi), %rbx
  and 8(%rsp), %rbx
  mov %rdi, %rdx
  xor %esi, %esi
3:
  bsf %rbx, %rdi
  jz 4f
  btr %rdi, %rbx
  inc %edi
  mov $13, %eax             # rt_sigaction
  syscall
  cmpq $1, (%rdx)           # SIG_DFL or SIG_IGN
  jbe 3b
  mov 16(%rsp), %rax
  test %rax, 8(%rdx)
  jnz 3b
  movq $-4, 136(%rsp)       # rax = -EINTR
  addq $2, 152(%rsp)        # rip, past the system call
4:
  mov $2, %edi              # SIG_SETMASK
  mov %rsp, %rsi
  xor %edx, %edx
  mov $14, %eax             # rt_sigprocmask
  syscall
  add $24, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %r11; pop %r10; pop %r9; pop %r8
  pop %rbp; pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %rbx; pop %rax
  popfq
  ret $128                  # the red zone
whoholds_trip_end:
  .popsection
)");
// NOLINTNEXTLINE(*-c-arrays)
extern "C" const char whoholds_trip[], whoholds_trip_call[], whoholds_trip_half_way[],
    whoholds_trip_nearly_back[], whoholds_trip_end[];

namespace whoholds::cli {

RoundTrip TheRoundTrip() {
  const auto offset = [](const char* label) {
    return reinterpret_cast<uint64_t>(label) - reinterpret_cast<uint64_t>(whoholds_trip);
  };
  return {.code = {whoholds_trip, offset(whoholds_trip_end)},
          .call = offset(whoholds_trip_call),
          .half_way = offset(whoholds_trip_half_way),
          .nearly_back = offset(whoholds_trip_nearly_back)};
}

WayBack WayBackTo(user_regs_struct registers, uint64_t signal_mask) {
  // The kernel's ERESTARTSYS, ERESTARTNOINTR, ERESTARTNOHAND and ERESTART_RESTARTBLOCK.
  constexpr int64_t kIfHandlerAllows = -512;
  constexpr int64_t kAlways = -513;
  constexpr int64_t kUnlessHandled = -514;
  constexpr int64_t kWithTimeLeft = -516;
  constexpr uint64_t kSystemCallSize = 2;
  user_regs_struct& r = registers;
  const int64_t restart = static_cast<int64_t>(r.orig_rax) >= 0 ? static_cast<int64_t>(r.rax) : 0;
  const bool may_fail =
      restart == kIfHandlerAllows || restart == kUnlessHandled || restart == kWithTimeLeft;
  if (may_fail || restart == kAlways) {
    r.rax = restart == kWithTimeLeft ? SYS_restart_syscall : r.orig_rax;
    r.rip -= kSystemCallSize;
  }
  return {.signal_mask = signal_mask,
          .interrupting_signals = may_fail ? ~signal_mask : 0,
          .restart_flag = restart == kIfHandlerAllows ? uint64_t{SA_RESTART} : 0,
          .registers = {r.r15, r.r14, r.r13, r.r12, r.r11, r.r10, r.r9, r.r8, r.rbp, r.rdi, r.rsi,
                        r.rdx, r.rcx, r.rbx, r.rax, r.eflags, r.rip}};
}

user_regs_struct Departure(user_regs_struct registers, uint64_t code, uint64_t errno_location) {
  constexpr uint64_t kRedZone = 128;
  constexpr uint64_t kDirectionFlag = 0x400;
  user_regs_struct& r = registers;
  r.rip = code;
  r.rbx = r.rsp -= kRedZone + sizeof(WayBack);
  r.r13 = errno_location;
  r.eflags &= ~kDirectionFlag;
  r.orig_rax = -1;  // Or the kernel would restart the call that the thread was in.
  std::tie(r.rax, r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9) =
      std::tuple(SYS_mmap, 0, RoundTrip::kRoomSize, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return r;
}

}  // namespace whoholds::cli
