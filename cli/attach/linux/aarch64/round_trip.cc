#include "cli/attach/linux/round_trip.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <cstring>
#include <ctime>

// No instruction jumps to any address and leaves every register as it was, so the way back is the
// frame of a signal, which the command makes up.
asm(R"(
  .pushsection .rodata
  .balign 4
  .globl whoholds_trip, whoholds_trip_call, whoholds_trip_half_way, whoholds_trip_nearly_back
  .globl whoholds_trip_end
  .hidden whoholds_trip, whoholds_trip_call, whoholds_trip_half_way, whoholds_trip_nearly_back
  .hidden whoholds_trip_end
whoholds_trip:
  svc #0                    // mmap, as PlanTrip has set it up
  mov x20, x0
  mov x21, x1
  tbnz x0, #63, 2f
  msr fpcr, xzr
  add sp, x20, x21
  blr x22                   // __errno_location
  mov x22, x0
  ldr w23, [x22]
  b 1f
whoholds_trip_call:
  blr x24
  mov x24, x0
1:
  mov x8, #172              // getpid
  svc #0
whoholds_trip_half_way:
  str w23, [x22]
  mov sp, x19
2:
  mov x0, x20
  mov x1, x21
  mov x8, #215              // munmap
  svc #0
whoholds_trip_nearly_back:
  // As the kernel would, let the interrupted call fail if a handler is about to run.
  mov x0, sp
  mov x1, #8
  mov x8, #136              // rt_sigpending
  svc #0
  ldr x20, [sp]
  ldp x21, x22, [sp, #128]
  and x20, x20, x21
3:
  cbz x20, 4f
  rbit x0, x20
  clz x0, x0
  add x0, x0, #1
  sub x9, x20, #1
  and x20, x20, x9
  mov x1, #0
  mov x2, sp
  mov x3, #8
  mov x8, #134              // rt_sigaction
  svc #0
  ldp x9, x10, [sp]
  cmp x9, #1                // SIG_DFL or SIG_IGN
  b.ls 3b
  tst x10, x22
  b.ne 3b
  mov x9, #-4
  str x9, [sp, #312]        // x0 = -EINTR
  ldr x9, [sp, #568]
  add x9, x9, #4
  str x9, [sp, #568]        // pc, past the system call
4:
  mov x0, #0
  add x1, sp, #144
  mov x8, #132              // sigaltstack, since the return sets that from the frame
  svc #0
  mov x8, #139              // rt_sigreturn
  svc #0
whoholds_trip_end:
  .popsection
)");

namespace whoholds::cli {
namespace {

// The kernel's rt_sigframe, from the end of its siginfo_t, which the return does not read.
constexpr uint64_t kSignalInfoSize = 128;
struct SignalFrame {
  // In two words that the kernel ignores: a handler for one of these signals ends the interrupted
  // call, unless it has `restart_flag`.
  uint64_t interrupting_signals;
  uint64_t restart_flag;
  std::array<uint64_t, 3> alternate_stack;
  std::array<uint64_t, 17> mask;
  uint64_t fault_address;
  user_regs_struct registers;
  uint64_t padding;
  // Records follow, and an empty one ends them.
};
static_assert(sizeof(SignalFrame) + kSignalInfoSize == 592);

struct RecordHead {
  uint32_t magic;
  uint32_t size;
};

template <typename T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Empty if the processor has no such registers.
std::string ReadRegisterSet(pid_t thread, int64_t type, size_t size) {
  std::string bytes(size, '\0');
  iovec range{bytes.data(), size};
  const bool is_read =
      syscall(SYS_ptrace, int64_t{PTRACE_GETREGSET}, int64_t{thread}, type, &range) == 0;
  bytes.resize(is_read ? range.iov_len : 0);
  return bytes;
}

// A tracer gets the two words of status last, and a frame has them first.
std::string VectorRecord(const std::string& vectors) {
  constexpr size_t kValues = size_t{32} * 16;
  return BytesOf(RecordHead{0x46508001, 16 + kValues}) + vectors.substr(kValues, 8) +
         vectors.substr(0, kValues);
}

// For a thread that is using SVE's longer vectors. A system call ends their life.
std::string ScalableVectorRecord(pid_t thread) {
  struct Header {
    uint32_t size;
    uint32_t most_size;
    uint16_t length;
    uint16_t most_length;
    uint16_t flags;
    uint16_t reserved;
  } header{};
  constexpr uint16_t kAreLive = 1;
  const std::string set = ReadRegisterSet(thread, NT_ARM_SVE, 16 * kKiB);
  set.copy(reinterpret_cast<char*>(&header), sizeof header);
  if ((header.flags & kAreLive) == 0) return "";
  // 32 vectors, and 17 predicates with a bit for each of a vector's bytes.
  const size_t size = RoundUp((size_t{32} * header.length) + (size_t{17} * header.length / 8), 16);
  return BytesOf(RecordHead{0x53564501, static_cast<uint32_t>(16 + size)}) +
         BytesOf(uint64_t{header.length}) + set.substr(sizeof header, size);
}

// This kernel does not tell a tracer, so it goes by the list in signal(7).
bool IsRestartedAfterHandler(int64_t call) {
  constexpr auto kNever = std::to_array<int64_t>(
      {SYS_ppoll, SYS_pselect6, SYS_epoll_pwait, SYS_nanosleep, SYS_clock_nanosleep,
       SYS_restart_syscall, SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop,
       SYS_msgrcv, SYS_msgsnd, SYS_io_getevents});
  return std::ranges::count(kNever, call) == 0;
}

bool IsSleepForDuration(const platform::ThreadStop& stop) {
  return stop.call == SYS_nanosleep || stop.call == SYS_restart_syscall ||
         (stop.call == SYS_clock_nanosleep && (stop.registers.regs[1] & TIMER_ABSTIME) == 0);
}

}  // namespace

std::optional<Itinerary> PlanTrip(RoundTrip trip, pid_t thread, const platform::ThreadStop& stop,
                                  uint64_t signal_mask, uint64_t errno_location) {
  constexpr uint64_t kKindOfLastBranch = uint64_t{3} << 10;
  const std::string vectors = ReadRegisterSet(thread, NT_PRFPREG, sizeof(user_fpsimd_struct));
  if (vectors.size() != sizeof(user_fpsimd_struct)) return std::nullopt;
  Itinerary plan{.departure = stop.registers};
  const SignalFrame frame{
      .interrupting_signals = stop.was_blocked ? ~signal_mask : 0,
      .restart_flag = IsRestartedAfterHandler(stop.call) ? uint64_t{SA_RESTART} : 0,
      .mask = {signal_mask},
      .registers = stop.registers};
  plan.way_back = BytesOf(frame) + VectorRecord(vectors) +
                  (stop.was_blocked ? "" : ScalableVectorRecord(thread)) +
                  BytesOf(std::array<RecordHead, 2>{});
  plan.way_back_at = RoundDown(stop.registers.sp - plan.way_back.size(), 16);

  user_regs_struct& r = plan.departure;
  r.pc = trip.start;
  r.regs[19] = r.sp = plan.way_back_at - kSignalInfoSize;
  r.regs[22] = errno_location;
  r.pstate &= ~kKindOfLastBranch;
  r.regs[8] = SYS_mmap;
  std::ranges::copy(std::array<int64_t, 6>{0, RoundTrip::kRoomSize, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0},
                    &r.regs[0]);

  if (!stop.was_blocked || !IsSleepForDuration(stop)) {
    plan.has_more_to_do = true;
    plan.homecoming = r;
    plan.homecoming.pc = trip.nearly_back();
    return plan;
  }
  // rt_sigreturn would make the kernel forget how much of a sleep is left.
  plan.homecoming = stop.registers;
  plan.homecoming.regs[8] = SYS_restart_syscall;
  plan.vectors = vectors;
  return plan;
}

uint64_t RoomOf(const user_regs_struct& registers) { return registers.regs[20]; }
uint64_t ResultOf(const user_regs_struct& registers) { return registers.regs[24]; }
user_regs_struct Resumable(user_regs_struct registers) { return registers; }

user_regs_struct ReadyToCall(RoundTrip trip, user_regs_struct registers, uint64_t function,
                             const std::array<uint64_t, 6>& arguments) {
  registers.pc = trip.call();
  registers.regs[24] = function;
  std::ranges::copy(arguments, &registers.regs[0]);
  return registers;
}

}  // namespace whoholds::cli
