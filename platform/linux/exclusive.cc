#include "platform/exclusive.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>
#include <optional>
#include <utility>

#include "platform/host_thread.h"
#include "platform/linux/entered_thread.h"
#include "platform/linux/own_pages.h"
#include "platform/linux/signal_safety.h"
#include "platform/linux/stack_switch.h"
#include "platform/linux/syscall.h"
#include "platform/memory.h"
#include "platform/process.h"

namespace whoholds::platform {
namespace {

constexpr size_t kStackSize = 256 * kKiB;
constexpr int kMostSpins = 1000;  // They take about as long as to sleep and be woken.
constexpr int kMostSecondsBlocked = 60;
constexpr Nanoseconds kMostWaitForFork = kSecond;

// On a page that the kernel zeroes in a child, whichever call forked it.
struct PerProcess {
  std::atomic<uint32_t> lock;  // 0 free, 1 held, 2 held with waiters
  std::atomic<uint32_t> forks_under_way;
  std::atomic<bool> entered;
};

PerProcess* process = nullptr;
char* work_stack = nullptr;
char* task_stack = nullptr;
bool kernel_wipes = false;
std::atomic<bool> changing{false};  // A child that inherits `true` has a torn copy.
std::atomic<Outcome> failure{Outcome::kDone};
std::atomic<bool> has_forked{false};
void* way_out = nullptr;
bool has_own_descriptors = false;
bool has_close_range = true;

thread_local bool inside = false;
thread_local bool forking = false;
thread_local int64_t entered_id = 0;  // Zero outside RunExclusive, and -1 until it is asked for.

int64_t Wait(std::atomic<uint32_t>& word, uint32_t expected, Nanoseconds limit) {
  const timespec timeout{static_cast<time_t>(limit / kSecond),
                         static_cast<int64_t>(limit % kSecond)};
  return Syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, &timeout);
}

bool Lock(absl::FunctionRef<void()> before_waiting) {
  for (int spin = 0; spin < kMostSpins; ++spin) {
    uint32_t free = 0;
    if (process->lock.load(std::memory_order_relaxed) == 0 &&
        process->lock.compare_exchange_weak(free, 1, std::memory_order_acquire))
      return true;
    processor::Pause();
  }
  before_waiting();
  for (int seconds = 0; process->lock.exchange(2, std::memory_order_acquire) != 0;) {
    if (Wait(process->lock, 2, kSecond) == -ETIMEDOUT && ++seconds == kMostSecondsBlocked) {
      return false;
    }
  }
  return true;
}

[[gnu::hot]] void Unlock() {
  if (process->lock.exchange(0, std::memory_order_release) == 2) {
    Syscall(SYS_futex, &process->lock, FUTEX_WAKE_PRIVATE, 1);
  }
}

// Stays out while another thread forks, but not for ever: that thread may be waiting for an
// allocator's lock that this one holds.
[[gnu::hot]] bool LockBetweenForks(absl::FunctionRef<void()> before_waiting) {
  for (Nanoseconds deadline = 0; Lock(before_waiting);) {
    const uint32_t forks = process->forks_under_way.load();
    if (forks == 0 || forking) return true;
    const Nanoseconds now = Now();
    if (deadline == 0) deadline = now + kMostWaitForFork;
    if (now >= deadline) return true;
    Unlock();
    before_waiting();
    Wait(process->forks_under_way, forks, deadline - now);
  }
  return false;
}

class SignalsHeld {
 public:
  SignalsHeld() {
    const uint64_t all = ~uint64_t{0};
    Syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &previous_, 8);
  }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld() { Syscall(SYS_rt_sigprocmask, SIG_SETMASK, &previous_, nullptr, 8); }

 private:
  uint64_t previous_ = 0;
};

class Inside {
 public:
  Inside() { std::atomic_signal_fence(std::memory_order_seq_cst); }
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
  ~Inside() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    inside = was_inside_;
  }

 private:
  bool was_inside_ = std::exchange(inside, true);
};

void BeforeFork() {
  has_forked = true;
  forking = true;
  process->forks_under_way.fetch_add(1);
  AwaitExclusive();
}

void AfterForkInParent() {
  forking = false;
  process->forks_under_way.fetch_sub(1);
  Syscall(SYS_futex, &process->forks_under_way, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void AfterForkInChild() {
  forking = false;
  if (kernel_wipes) return;
  process->lock = 0;
  process->forks_under_way = 0;
  process->entered = false;
}

// False if the work was abandoned.
[[gnu::hot]] bool CallOnStack(absl::FunctionRef<void()> work, char* top) {
  void* const outer = way_out;
  const auto call = [](void* function) { (*static_cast<absl::FunctionRef<void()>*>(function))(); };
  const bool finished = whoholds_call_on_stack(&work, call, top, &way_out) == 0;
  way_out = outer;
  return finished;
}

bool IsOnlyThread() {
  struct stat tasks{};
  return Syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 &&
         tasks.st_nlink == 3;
}

// A thread to the kernel, so that no wait() or SIGCHLD shows it. It borrows the thread-locals of
// this one, which stands still until it has ended.
void RunTask(int (*run)(void*), void* argument, int more_flags) {
  // Or the task would leave its own id in the thread-locals.
  HostThreadId(ProcessId());
  EnteredThreadId();
  constexpr int kFlags = CLONE_VM | CLONE_VFORK | CLONE_THREAD | CLONE_SIGHAND | CLONE_FS;
  const int task = clone(run, task_stack, kFlags | more_flags, argument);
  // It wakes us a moment before it is gone, and the host may count its threads.
  constexpr int kMostYields = 1000;  // A debugger may keep it for longer.
  for (int i = 0; i < kMostYields && task > 0; ++i) {
    if (Syscall(SYS_tgkill, ProcessId(), task, 0) != 0) break;
    Syscall(SYS_sched_yield);
  }
}

bool SetUp() {
  char* pages = static_cast<char*>(MapOwnPages(3 * kStackSize));
  if (pages == nullptr) return false;
  process = reinterpret_cast<PerProcess*>(pages);
  process->entered = true;
  kernel_wipes = Syscall(SYS_madvise, pages, PageSize(), MADV_WIPEONFORK) == 0;
  work_stack = pages + (2 * kStackSize);
  task_stack = pages + (3 * kStackSize);
  return pthread_atfork(BeforeFork, AfterForkInParent, AfterForkInChild) == 0;
}

}  // namespace

bool InitExclusive() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit bool ready = false;
  pthread_once(&once, [] { ready = SetUp(); });
  return ready;
}

[[gnu::hot]] [[gnu::noinline]] Outcome RunExclusive(absl::FunctionRef<void(const Entry&)> work,
                                                    Signals signals) {
  if (inside) return Outcome::kSkipped;
  if (failure.load() != Outcome::kDone) return failure.load();
  // Asking for the frame's address makes this function keep a frame pointer.
  const auto* frame = static_cast<const uint64_t*>(__builtin_frame_address(0));
  Entry entry{.caller = {.pc = reinterpret_cast<uint64_t>(__builtin_return_address(0)),
                         .sp = reinterpret_cast<uint64_t>(__builtin_dwarf_cfa()),
                         .fp = *frame}};

  std::optional<SignalsHeld> held;
  const auto hold = [&] {
    if (!held && signals == Signals::kHeld) held.emplace();
  };
  if (MustHoldSignals()) hold();
  // From before the lock is taken, for the hooks that a signal handler reaches.
  const Inside is_inside;
  if (!LockBetweenForks(hold)) return failure = Outcome::kStuck;
  if (MustHoldSignals()) hold();  // A handler may have come meanwhile.
  // The lock is held, so these need no atomic exchange.
  entry.forked = !process->entered.load(std::memory_order_relaxed);
  process->entered.store(true, std::memory_order_relaxed);
  if (changing.load(std::memory_order_relaxed)) failure = Outcome::kTorn;
  changing.store(true, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (failure.load() == Outcome::kDone) {
    const int saved_errno = errno;
    entered_id = -1;
    CallOnStack([&] { work(entry); }, work_stack);
    entered_id = 0;
    errno = saved_errno;
  }
  changing.store(false, std::memory_order_release);
  Unlock();
  return failure.load();
}

[[gnu::hot]] bool EntryMakesCalls(Signals signals) {
  return (signals == Signals::kHeld && MustHoldSignals()) || process == nullptr ||
         process->lock.load(std::memory_order_relaxed) != 0;
}

void AwaitExclusive() {
  const SignalsHeld held;
  if (!inside && failure.load() == Outcome::kDone && Lock([] {})) Unlock();
}

int64_t EnteredThreadId() {
  // A signal handler may fork in the middle of an entry.
  if (entered_id < 0 || (entered_id > 0 && IsFreshFork())) entered_id = ThreadId();
  return entered_id != 0 ? entered_id : ThreadId();
}

void RunUnobserved(absl::FunctionRef<void()> work) {
  const Inside is_inside;
  work();
}

[[gnu::hot]] bool IsFreshFork() { return process != nullptr && !process->entered.load(); }

bool HasForked() { return has_forked; }

void Abandon(Outcome why) {
  failure = why;
  before_next_call = nullptr;
  if (way_out == nullptr) __builtin_trap();
  whoholds_leave_stack(way_out);
}

bool WithOwnDescriptors(absl::FunctionRef<void()> work) {
  if (has_own_descriptors) {
    work();
    return true;
  }
  struct Job {
    absl::FunctionRef<void()> work;
    bool ran = false;
    bool abandoned = false;
  } job{work};
  const SignalsHeld held;  // The task must not inherit an open mask.
  has_own_descriptors = true;
  if (IsOnlyThread()) {
    work();
    job.ran = true;
  } else if (task_stack != nullptr) {
    const auto run = [](void* argument) {
      constexpr int kUnshareFirst = 2;
      if (has_close_range && Syscall(SYS_close_range, 0, ~0U, kUnshareFirst) != 0) {
        has_close_range = false;
        return 0;
      }
      Job& job = *static_cast<Job*>(argument);
      job.abandoned = !CallOnStack(job.work, task_stack - (4 * kKiB));
      job.ran = true;
      return 0;
    };
    // An empty table is cheap however many descriptors the host has. A copy works everywhere.
    if (has_close_range) RunTask(run, &job, CLONE_FILES);
    if (!has_close_range) RunTask(run, &job, 0);
  }
  has_own_descriptors = false;
  if (job.abandoned) Abandon(failure);
  return job.ran;
}

}  // namespace whoholds::platform
