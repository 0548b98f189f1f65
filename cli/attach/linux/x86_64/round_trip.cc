#include "cli/attach/linux/round_trip.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <csignal>
#include <tuple>

// It does not return by rt_sigreturn, which needs kilobytes of the thread's stack, and makes the
// kernel forget how much of a sleep is left.
asm(R"(
  .pushsection .rodata
  .globl whoholds_trip, whoholds_trip_call, whoholds_trip_half_way, whoholds_trip_nearly_back
  .globl whoholds_trip_end
  .hidden whoholds_trip, whoholds_trip_call, whoholds_trip_half_way, whoholds_trip_nearly_back
  .hidden whoholds_trip_end
whoholds_trip:
  syscall                   # mmap, as PlanTrip has set it up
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

namespace whoholds::cli {
namespace {

// In the order in which the code reads it.
struct WayBack {
  uint64_t signal_mask;
  // A handler for one of these signals ends the interrupted call, unless it has `restart_flag`.
  uint64_t interrupting_signals;
  uint64_t restart_flag;
  std::array<uint64_t, 17> registers;
};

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

}  // namespace

std::optional<Itinerary> PlanTrip(RoundTrip trip, pid_t /*thread*/,
                                  const platform::ThreadStop& stop, uint64_t signal_mask,
                                  uint64_t errno_location) {
  constexpr uint64_t kRedZone = 128;
  constexpr uint64_t kDirectionFlag = 0x400;
  user_regs_struct r = Resumable(stop.registers);
  r.rip = trip.start;
  r.rbx = r.rsp -= kRedZone + sizeof(WayBack);
  r.r13 = errno_location;
  r.eflags &= ~kDirectionFlag;
  std::tie(r.rax, r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9) =
      std::tuple(SYS_mmap, 0, RoundTrip::kRoomSize, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const WayBack way_back = WayBackTo(stop.registers, signal_mask);
  return Itinerary{.departure = r,
                   .way_back_at = r.rsp,
                   .way_back = {reinterpret_cast<const char*>(&way_back), sizeof way_back},
                   .homecoming = stop.registers};
}

uint64_t RoomOf(const user_regs_struct& registers) { return registers.r12; }
uint64_t ResultOf(const user_regs_struct& registers) { return registers.r15; }

user_regs_struct Resumable(user_regs_struct registers) {
  registers.orig_rax = -1;
  return registers;
}

user_regs_struct ReadyToCall(RoundTrip trip, user_regs_struct registers, uint64_t function,
                             const std::array<uint64_t, 6>& arguments) {
  user_regs_struct& r = registers;
  r.rip = trip.call();
  r.r15 = function;
  std::tie(r.rdi, r.rsi, r.rdx, r.rcx, r.r8, r.r9) = std::tuple_cat(arguments);
  return r;
}

}  // namespace whoholds::cli
