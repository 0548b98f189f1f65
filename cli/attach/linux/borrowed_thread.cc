#include "cli/attach/linux/borrowed_thread.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/messages.h"
#include "platform/linux/x86_64/restart.h"

namespace whoholds::cli {
namespace {

constexpr int kSystemCallStop = SIGTRAP | 0x80;
constexpr uint64_t kRedZone = 128;
constexpr uint64_t kDirectionFlag = 0x400;
constexpr uint64_t kSystemCallSize = 2;
// All but the two that libc uses for cancellation and setuid, which other threads wait for.
constexpr uint64_t kHeldSignals = ~(uint64_t{3} << 31);

template <typename Address = uint64_t, typename Data = uint64_t>
bool Trace(int request, pid_t thread, Address address = 0, Data data = 0) {
  return syscall(SYS_ptrace, int64_t{request}, int64_t{thread}, address, data) == 0;
}

bool IsEvent(int status) { return status >> 16 == PTRACE_EVENT_STOP; }

bool IsFault(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
         signal == SIGABRT || signal == SIGSYS || signal == SIGTRAP;
}

}  // namespace

BorrowedThread::BorrowedThread(const Target& target, const TargetMemory& memory, pid_t thread)
    : target_(target), memory_(memory), thread_(thread) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &own_mask_);
}

BorrowedThread::~BorrowedThread() {
  if (is_stopped_) Restore();
  if (owes_stop_) kill(target_.pid(), SIGSTOP);
  sigprocmask(SIG_SETMASK, &own_mask_, nullptr);
}

absl::Status BorrowedThread::Stop() {
  if (!Trace(PTRACE_SEIZE, thread_, 0UL, uint64_t{PTRACE_O_TRACESYSGOOD}))
    return errno == ESRCH ? absl::NotFoundError("") : absl::PermissionDeniedError("");
  Trace(PTRACE_INTERRUPT, thread_);
  int status = 0;
  for (const absl::Time deadline = absl::Now() + absl::Seconds(10); !IsEvent(status);) {
    const pid_t stopped = waitpid(thread_, &status, __WALL | WNOHANG);
    if (stopped < 0 || (stopped > 0 && !WIFSTOPPED(status))) return absl::NotFoundError("");
    if (stopped > 0 && !IsEvent(status)) {
      // Any stop uses the interruption up.
      Trace(PTRACE_INTERRUPT, thread_);
      Trace(PTRACE_CONT, thread_, 0UL, static_cast<uint64_t>(WSTOPSIG(status)));
    } else if (stopped == 0 && absl::Now() > deadline) {
      return absl::DeadlineExceededError(target_.Name() +
                                         " is in a system call that cannot be interrupted; try "
                                         "again when its disk or device has answered");
    } else if (stopped == 0) {
      usleep(50);
    }
  }
  is_stopped_ = Trace(PTRACE_GETREGS, thread_, 0UL, &saved_);
  if (!is_stopped_) return absl::NotFoundError("");
  if (WSTOPSIG(status) != SIGTRAP) {
    return absl::FailedPreconditionError(absl::StrCat(
        target_.Name(), " is stopped; let it go on first, with kill -CONT ", target_.pid()));
  }
  platform::RestartInterruptedCall(saved_);
  return absl::OkStatus();
}

absl::Status BorrowedThread::PrepareCalls(uint64_t system_call) {
  system_call_ = system_call;
  UseOwnStack();
  saved_vectors_.resize(64 * kKiB);
  iovec vectors{saved_vectors_.data(), saved_vectors_.size()};
  is_changed_ = Trace(PTRACE_GETREGSET, thread_, uint64_t{NT_X86_XSTATE}, &vectors) &&
                Trace(PTRACE_GETSIGMASK, thread_, sizeof saved_mask_, &saved_mask_) &&
                Trace(PTRACE_SETSIGMASK, thread_, sizeof kHeldSignals, &kHeldSignals);
  saved_vectors_.resize(vectors.iov_len);
  return is_changed_ ? absl::OkStatus()
                     : SystemError(errno, "cannot save the registers of " + target_.Name());
}

void BorrowedThread::UseOwnStack() { stack_ = saved_.rsp - kRedZone; }

int BorrowedThread::Resume(int request, int signal) {
  int status = 0;
  is_stopped_ = Trace(request, thread_, 0UL, static_cast<uint64_t>(signal)) &&
                waitpid(thread_, &status, __WALL) == thread_ && WIFSTOPPED(status);
  return is_stopped_ ? status : -1;
}

absl::StatusOr<uint64_t> BorrowedThread::Call(uint64_t function, std::vector<uint64_t> arguments) {
  arguments.resize(6);
  user_regs_struct r = saved_;
  const uint64_t top = RoundDown(stack_, 16);
  r.rip = function;
  r.rsp = top - 8;
  r.rax = 0;
  r.orig_rax = -1;  // Or the kernel would restart the call that the thread was in.
  r.eflags &= ~kDirectionFlag;
  std::tie(r.rdi, r.rsi, r.rdx, r.rcx, r.r8, r.r9) = std::tuple(
      arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
  if (!is_stopped_ || !memory_.Write(r.rsp, &system_call_, sizeof system_call_) ||
      !Trace(PTRACE_SETREGS, thread_, 0UL, &r)) {
    return absl::UnavailableError("cannot call into " + target_.Name());
  }
  for (int status = 0, signal = 0; (status = Resume(PTRACE_SYSCALL, signal)) >= 0;) {
    signal = IsEvent(status) || WSTOPSIG(status) == kSystemCallStop ? 0 : WSTOPSIG(status);
    if (IsFault(signal)) {
      return absl::InternalError(absl::StrCat("a call into ", target_.Name(), " ended in '",
                                              strsignal(signal), "', and was given up"));
    }
    if (signal == SIGSTOP) {
      owes_stop_ = true;
      signal = 0;
    }
    if (WSTOPSIG(status) != kSystemCallStop || !Trace(PTRACE_GETREGS, thread_, 0UL, &r) ||
        r.rip != system_call_ + kSystemCallSize || r.rsp != top) {
      continue;
    }
    // The result is about to be taken for the number of a system call.
    const uint64_t result = std::exchange(r.orig_rax, SYS_getpid);
    if (Trace(PTRACE_SETREGS, thread_, 0UL, &r) && Resume(PTRACE_SYSCALL) >= 0) return result;
    break;
  }
  return absl::NotFoundError(target_.Name() + " has ended");
}

void BorrowedThread::Restore() {
  // Only from this kind of stop does the kernel restart the call that the thread was in.
  for (int status = 0; is_changed_ && status >= 0 && !IsEvent(status);) {
    Trace(PTRACE_INTERRUPT, thread_);
    status = Resume(PTRACE_CONT);
  }
  Trace(PTRACE_SETREGS, thread_, 0UL, &saved_);
  if (is_changed_) {
    iovec vectors{saved_vectors_.data(), saved_vectors_.size()};
    Trace(PTRACE_SETREGSET, thread_, uint64_t{NT_X86_XSTATE}, &vectors);
    Trace(PTRACE_SETSIGMASK, thread_, sizeof saved_mask_, &saved_mask_);
  }
  Trace(PTRACE_DETACH, thread_);
}

}  // namespace whoholds::cli
