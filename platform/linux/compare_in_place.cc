// A short-lived process shares the memory but has signal handlers of its own. It sends no SIGCHLD
// and no ordinary wait() sees it.

#include "platform/compare_in_place.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <memory>

#include "platform/linux/syscall.h"

namespace whoholds::platform {
namespace {

// With room for the frame of a signal on a processor with large registers.
constexpr size_t kComparerStackSize = 64 * kKiB;

struct Job {
  const void* first;
  const void* second;
  uint64_t size;
  std::optional<bool> equal;
};

void End(int /*signal*/) { Syscall(SYS_exit, 0); }

int Run(void* argument) {
  const struct {
    void (*handler)(int) = End;
    uint64_t flags = processor::kHasRestorer;  // Although End never returns.
    void (*restorer)(int) = End;
    uint64_t mask = ~uint64_t{0};
  } action;
  for (const int signal : {SIGSEGV, SIGBUS}) {
    const uint64_t only = uint64_t{1} << (signal - 1);
    if (Syscall(SYS_rt_sigaction, signal, &action, nullptr, 8) != 0) return 0;
    Syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &only, nullptr, 8);
  }
  Job& job = *static_cast<Job*>(argument);
  job.equal = std::memcmp(job.first, job.second, job.size) == 0;
  return 0;
}

}  // namespace

std::optional<bool> AreEqualInPlace(uint64_t first, uint64_t second, uint64_t size) {
  // A filter may punish a new process with death.
  if (Syscall(SYS_prctl, PR_GET_SECCOMP) != 0) return std::nullopt;
  Job job{reinterpret_cast<const void*>(first), reinterpret_cast<const void*>(second), size, {}};
  const auto stack =
      std::make_unique_for_overwrite<char[]>(kComparerStackSize);  // NOLINT(*-c-arrays)
  const uint64_t all = ~uint64_t{0};
  uint64_t previous = 0;
  Syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &previous, 8);
  const int child = clone(Run, stack.get() + kComparerStackSize,
                          CLONE_VM | CLONE_VFORK | CLONE_FS | CLONE_FILES | CLONE_UNTRACED, &job);
  if (child > 0) Syscall(SYS_wait4, child, nullptr, __WALL, nullptr);
  Syscall(SYS_rt_sigprocmask, SIG_SETMASK, &previous, nullptr, 8);
  return job.equal;
}

}  // namespace whoholds::platform
