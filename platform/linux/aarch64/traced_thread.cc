// Before a tracer sees a stop, this kernel forgets the thread's system call. For one that it will
// restart it has put back the first argument and the program counter. For one that fails with
// EINTR the first argument is lost, so it is read from /proc beforehand.

#include "platform/linux/traced_thread.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <cerrno>
#include <charconv>
#include <string_view>

#include "platform/linux/syscall.h"

namespace whoholds::platform {
namespace {

constexpr uint64_t kInstructionSize = 4;

template <typename Set>
bool MoveRegisters(int request, int64_t thread, int type, Set& set) {
  iovec bytes{const_cast<std::remove_const_t<Set>*>(&set), sizeof set};
  return Syscall(SYS_ptrace, request, thread, type, &bytes) == 0;
}

bool IsSystemCallAt(int64_t thread, uint64_t address) {
  constexpr uint32_t kSvc = 0xd4000001;
  uint64_t word = 0;
  return Syscall(SYS_ptrace, PTRACE_PEEKTEXT, thread, RoundDown(address, 8), &word) == 0 &&
         static_cast<uint32_t>(word >> (address % 8 * 8)) == kSvc;
}

// The file reads "running", or the call's number and then eight words as 0x...
BlockedCall ReadBlockedCall(int64_t thread) {
  std::array<char, 64> path{"/proc/"};
  constexpr std::string_view kFile = "/syscall";
  kFile.copy(std::to_chars(&path[6], &path[32], thread).ptr, kFile.size());
  std::array<char, 256> text{};
  const Descriptor file(path.data(), O_RDONLY);
  const char* const end =
      text.data() + std::max<int64_t>(Syscall(SYS_read, file.get(), text.data(), text.size()), 0);
  BlockedCall call;
  const char* at = std::from_chars(text.data(), end, call.number).ptr;
  const auto next = [&](uint64_t& word) {
    at = std::from_chars(std::min(at + sizeof " 0x" - 1, end), end, word, 16).ptr;
  };
  std::ranges::for_each(call.arguments, next);
  next(call.sp);
  next(call.pc);
  return call;
}

}  // namespace

BlockedCall InterruptThread(int64_t thread) {
  const BlockedCall call = ReadBlockedCall(thread);
  Syscall(SYS_ptrace, PTRACE_INTERRUPT, thread, 0, 0);
  return call;
}

std::optional<ThreadStop> ExamineStop(int64_t thread, const BlockedCall& before) {
  ThreadStop stop;
  user_regs_struct& r = stop.registers;
  if (!ReadRegisters(thread, r)) return std::nullopt;
  const auto number = static_cast<int64_t>(r.regs[8]);
  const bool is_same_call =
      before.number == number && before.sp == r.sp &&
      std::equal(before.arguments.begin() + 1, before.arguments.end(), &r.regs[1]);
  if (is_same_call && r.pc == before.pc && static_cast<int64_t>(r.regs[0]) == -EINTR &&
      FailsAfterStop(number)) {
    r.regs[0] = before.arguments[0];
    r.pc -= kInstructionSize;
    WriteRegisters(thread, r);
  }
  stop.was_blocked = is_same_call && r.pc + kInstructionSize == before.pc;
  if (IsSystemCallAt(thread, r.pc) || IsSystemCallAt(thread, r.pc - kInstructionSize))
    stop.call = number;
  return stop;
}

ThreadState StateOf(int64_t thread, const ThreadStop& stop) {
  constexpr size_t kGeneral = 31;
  const user_regs_struct& r = stop.registers;
  ThreadState state{.id = thread, .at = PlaceOf(r), .stack_from = r.sp};
  MoveRegisters(PTRACE_GETREGSET, thread, NT_ARM_TLS, state.control_block);
  std::copy_n(&r.regs[0], kGeneral, state.registers.begin());
  std::array<uint64_t, 64> vectors{};
  MoveRegisters(PTRACE_GETREGSET, thread, NT_PRFPREG, vectors);
  // Only the lower halves of v8 to v15 outlive a call, so there the rest hold only leftovers.
  for (size_t i = 0; i < vectors.size(); ++i) {
    if (stop.call < 0 || (i / 16 == 1 && i % 2 == 0)) state.registers[kGeneral + i] = vectors[i];
  }
  return state;
}

bool ReadRegisters(int64_t thread, user_regs_struct& out) {
  return MoveRegisters(PTRACE_GETREGSET, thread, NT_PRSTATUS, out);
}

bool WriteRegisters(int64_t thread, const user_regs_struct& registers) {
  return MoveRegisters(PTRACE_SETREGSET, thread, NT_PRSTATUS, registers);
}

Registers PlaceOf(const user_regs_struct& registers) {
  return {.pc = registers.pc,
          .sp = registers.sp,
          .fp = registers.regs[29],
          .link = processor::PlainAddress(registers.regs[30])};
}

}  // namespace whoholds::platform
