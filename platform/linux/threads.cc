#include "platform/threads.h"

#include <dirent.h>
#include <link.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unwind.h>

#include <atomic>
#include <charconv>
#include <cstring>
#include <string>
#include <vector>

#include "platform/linux/syscall.h"
#include "platform/linux/traced_thread.h"
#include "platform/modules.h"
#include "platform/process.h"

namespace whoholds::platform {
namespace {

constexpr Nanoseconds kLongestStopping = 5 * kSecond;

enum Phase : uint32_t { kCreated, kStopping, kHolding, kFailed, kReleasing };

void Announce(std::atomic<uint32_t>& phase, Phase next) {
  phase = next;
  Syscall(SYS_futex, &phase, FUTEX_WAKE_PRIVATE, 1);
}

void WaitWhile(std::atomic<uint32_t>& phase, Phase now, Nanoseconds deadline = UINT64_MAX) {
  const timespec step{0, 100 * kMillisecond};
  while (phase == now && Now() < deadline)
    Syscall(SYS_futex, &phase, FUTEX_WAIT_PRIVATE, now, &step);
}

}  // namespace

// It shares our memory and our thread-locals, so it makes only raw system calls.
struct StoppedThreads::Tracer {
  int64_t process = ProcessId();
  int64_t caller = ThreadId();
  std::string folder = "/proc/" + std::to_string(process) + "/task";
  std::vector<ThreadState> threads;  // Both have their room from the start.
  std::vector<int> signals;          // What each was about to receive.
  std::atomic<uint32_t> phase{kCreated};
  int64_t id = 0;
  alignas(16) std::array<char, 32 * kKiB> stack;

  // False if it could not be done; a thread that has ended is no failure.
  bool StopOne(int64_t thread) {
    if (threads.size() == threads.capacity()) return false;
    if (const int64_t error = Syscall(SYS_ptrace, PTRACE_SEIZE, thread, 0, 0); error != 0)
      return error == -ESRCH || Syscall(SYS_tgkill, process, thread, 0) == -ESRCH;
    const BlockedCall before = InterruptThread(thread);
    int status = 0;
    if (Syscall(SYS_wait4, thread, &status, __WALL, nullptr) != thread) return false;
    if (!WIFSTOPPED(status)) return true;
    // A call that a signal has interrupted is to fail.
    const int signal = status >> 16 == 0 ? WSTOPSIG(status) : 0;
    const auto stop = ExamineStop(thread, signal == 0 ? before : BlockedCall{});
    if (!stop) return true;
    signals.push_back(signal);
    threads.push_back(StateOf(thread, *stop));
    return true;
  }

  // Again until nothing is new, since a thread that still runs may start another.
  bool StopAll() {
    for (size_t known = SIZE_MAX; known != threads.size();) {
      known = threads.size();
      const Descriptor tasks(folder.c_str(), O_RDONLY | O_DIRECTORY);
      if (tasks.error() != 0) return false;
      alignas(dirent64) std::array<char, kSmallestPage> entries{};
      for (int64_t size = 0;
           (size = Syscall(SYS_getdents64, tasks.get(), entries.data(), entries.size())) > 0;) {
        for (int64_t at = 0; at < size;) {
          const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
          at += entry->d_reclen;
          int64_t thread = caller;
          std::from_chars(entry->d_name, entry->d_name + std::strlen(entry->d_name), thread);
          const bool is_new = std::ranges::find(threads, thread, &ThreadState::id) == threads.end();
          if (thread != caller && is_new && !StopOne(thread)) return false;
        }
      }
    }
    return true;
  }

  static int Run(void* argument) {
    Tracer& self = *static_cast<Tracer*>(argument);
    Syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    if (ParentProcessId() != self.process) return 0;
    WaitWhile(self.phase, kCreated);
    Announce(self.phase, self.StopAll() ? kHolding : kFailed);
    WaitWhile(self.phase, kHolding);
    for (size_t i = 0; i < self.threads.size(); ++i)
      Syscall(SYS_ptrace, PTRACE_DETACH, self.threads[i].id, 0, self.signals[i]);
    return 0;
  }
};

StoppedThreads::StoppedThreads() {
  struct stat tasks{};
  if (Syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) != 0) return;
  const size_t most = (2 * tasks.st_nlink) + 64;
  complete_ = tasks.st_nlink == 3 || Stop(most, false) || Stop(most, true);
}

StoppedThreads::~StoppedThreads() { Resume(); }

bool StoppedThreads::Stop(size_t most, bool with_permission) {
  tracer_ = std::make_unique<Tracer>();
  tracer_->threads.reserve(most);
  tracer_->signals.reserve(most);
  tracer_->id =
      clone(Tracer::Run, tracer_->stack.end(), CLONE_VM | CLONE_FS | CLONE_UNTRACED, tracer_.get());
  if (tracer_->id > 0) {
    // Under Yama a child may trace its parent only if named. That lapses when the child ends.
    if (with_permission) Syscall(SYS_prctl, PR_SET_PTRACER, tracer_->id);
    Announce(tracer_->phase, kStopping);
    WaitWhile(tracer_->phase, kStopping, Now() + kLongestStopping);
    if (tracer_->phase == kHolding) return true;
    if (tracer_->phase == kStopping) Syscall(SYS_kill, tracer_->id, SIGKILL);
  }
  Resume();
  return false;
}

void StoppedThreads::Resume() {
  if (tracer_ != nullptr && tracer_->id > 0) {
    Announce(tracer_->phase, kReleasing);
    Syscall(SYS_wait4, tracer_->id, nullptr, __WALL, nullptr);
  }
  tracer_.reset();
}

std::span<const ThreadState> StoppedThreads::threads() const {
  return tracer_ != nullptr ? std::span<const ThreadState>(tracer_->threads)
                            : std::span<const ThreadState>();
}

ThreadState CallingThread(bool at_exit) {
  struct Search {
    bool at_exit;
    ThreadState state;
  } search{
      at_exit,
      {.id = ThreadId(), .control_block = reinterpret_cast<uint64_t>(__builtin_thread_pointer())}};
  const _Unwind_Trace_Fn visit = [](_Unwind_Context* frame, void* argument) {
    Search& search = *static_cast<Search*>(argument);
    ThreadState& state = search.state;
    if (_Unwind_GetIP(frame) == 0) return _URC_END_OF_STACK;
    state.at = {_Unwind_GetIP(frame), _Unwind_GetCFA(frame),
                _Unwind_GetGR(frame, processor::kFpRegister)};
    state.stack_from = state.at.sp;
    std::ranges::transform(processor::kKeptByCalls, state.registers.begin(),
                           [&](int number) { return _Unwind_GetGR(frame, number); });
    const auto module = ModuleAt(state.at.pc - 1);
    const bool is_skipped =
        module && (module->dynamic == _DYNAMIC ||
                   (search.at_exit && (FindExport(*module, "gnu_get_libc_version") != nullptr ||
                                       FindExport(*module, "_r_debug") == &_r_debug)));
    return is_skipped ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(visit, &search);
  return search.state;
}

}  // namespace whoholds::platform
