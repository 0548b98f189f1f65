#include "platform/linux/seccomp_filter.h"

#include <linux/seccomp.h>

#include <array>
#include <cstddef>
#include <optional>

#include "platform/linux/syscall.h"

namespace whoholds::platform {
namespace {

// clang-format off
constexpr std::array kOwnCalls = {
    SYS_clone, SYS_close, SYS_close_range, SYS_fallocate, SYS_futex, SYS_getpid, SYS_getrlimit,
    SYS_getrusage, SYS_gettid, SYS_lseek, SYS_madvise, SYS_mincore, SYS_mmap,
    SYS_newfstatat, SYS_openat, SYS_prctl, SYS_pread64, SYS_process_vm_readv,
    SYS_process_vm_writev, SYS_read, SYS_readlinkat, SYS_rt_sigaction, SYS_rt_sigpending,
    SYS_rt_sigprocmask, SYS_sched_yield, SYS_tgkill, SYS_wait4,
    // Before an exec.
    SYS_faccessat, SYS_getegid, SYS_geteuid, SYS_getgid, SYS_getuid, SYS_getxattr, SYS_statfs,
    SYS_unlinkat, SYS_write,
    // For the recording of a forked child.
    SYS_fchmod, SYS_getcwd, SYS_getppid, SYS_mkdirat, SYS_munmap, SYS_pwrite64, SYS_uname};
// clang-format on

bool Holds(uint16_t test, uint32_t left, uint32_t right) {
  if (test == BPF_JEQ) return left == right;
  if (test == BPF_JGT) return left > right;
  return test == BPF_JGE ? left >= right : (left & right) != 0;
}

// The action for a call whose arguments are all zero. This knows the instructions that libseccomp,
// systemd and the kernel's samples use, and takes the worst of any other.
std::optional<uint32_t> ActionFor(std::span<const sock_filter> filter, uint32_t call) {
  uint32_t value = 0;
  uint32_t index = 0;
  std::array<uint32_t, BPF_MEMWORDS> memory{};
  for (size_t at = 0; at < filter.size(); ++at) {
    const auto [code, if_true, if_false, constant] = filter[at];
    const uint32_t operand = BPF_SRC(code) == BPF_X ? index : constant;
    if (code == (BPF_RET | BPF_K)) return constant & SECCOMP_RET_ACTION_FULL;
    if (code == (BPF_LD | BPF_W | BPF_ABS)) {
      value = constant == offsetof(seccomp_data, nr) ? call : 0;
      if (constant == offsetof(seccomp_data, arch)) value = processor::kSeccompArchitecture;
    } else if (code == (BPF_JMP | BPF_JA)) {
      at += constant;
    } else if (BPF_CLASS(code) == BPF_JMP) {
      at += Holds(BPF_OP(code), value, operand) ? if_true : if_false;
    } else if (BPF_CLASS(code) == BPF_ALU && BPF_OP(code) == BPF_AND) {
      value &= operand;
    } else if (code == BPF_ST) {
      memory[constant % memory.size()] = value;
    } else if (code == (BPF_LD | BPF_MEM)) {
      value = memory[constant % memory.size()];
    } else if (code == (BPF_MISC | BPF_TAX)) {
      index = value;
    } else {
      return SECCOMP_RET_KILL_PROCESS;
    }
  }
  return std::nullopt;
}

}  // namespace

std::span<const int> OwnCalls() { return kOwnCalls; }

FilterEffect EffectOf(std::span<const sock_filter> filter) {
  for (const int call : kOwnCalls) {
    const auto action = ActionFor(filter, call);
    if (action == SECCOMP_RET_KILL_PROCESS || action == SECCOMP_RET_KILL_THREAD ||
        action == SECCOMP_RET_TRAP) {
      return FilterEffect::kFatal;
    }
  }
  const bool denies = ActionFor(filter, SYS_process_vm_readv) == SECCOMP_RET_ERRNO ||
                      ActionFor(filter, SYS_process_vm_writev) == SECCOMP_RET_ERRNO;
  return denies ? FilterEffect::kDeniesReads : FilterEffect::kNone;
}

}  // namespace whoholds::platform
