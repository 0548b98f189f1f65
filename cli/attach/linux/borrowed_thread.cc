#include "cli/attach/linux/borrowed_thread.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/messages.h"

namespace whoholds::cli {
namespace {

constexpr int kSystemCallStop = SIGTRAP | 0x80;
// All but the two that libc uses for cancellation and setuid, which other threads wait for.
constexpr uint64_t kHeldSignals = ~(uint64_t{3} << 31);

template <typename Address = uint64_t, typename Data = uint64_t>
bool Trace(int request, pid_t thread, Address address = 0, Data data = 0) {
  return syscall(SYS_ptrace, int64_t{request}, int64_t{thread}, address, data) == 0;
}

bool IsEvent(int stop) { return stop >> 8 == PTRACE_EVENT_STOP; }

// Why the thread has stopped: 0 if it has not, and -1 if it has ended. The stop is left on record,
// so that a signal which caused it is still delivered if this process dies.
int AwaitStop(pid_t thread, int flags = 0) {
  siginfo_t news{};
  if (waitid(P_PID, thread, &news, WEXITED | WSTOPPED | WNOWAIT | __WALL | flags) != 0) return -1;
  if (news.si_pid == 0 || news.si_code == CLD_TRAPPED) return news.si_status;
  waitpid(thread, nullptr, __WALL);
  return -1;
}

void AwaitNewsOfChildren() {
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  const timespec limit = absl::ToTimespec(absl::Milliseconds(1));
  sigtimedwait(&child, nullptr, &limit);
}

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
  const platform::BlockedCall before = platform::InterruptThread(thread_);
  int stop = 0;
  for (const absl::Time deadline = absl::Now() + absl::Seconds(10); !IsEvent(stop);) {
    stop = AwaitStop(thread_, WNOHANG);
    if (stop < 0) return absl::NotFoundError("");
    if (stop > 0 && !IsEvent(stop)) {
      // Any stop uses the interruption up.
      Trace(PTRACE_INTERRUPT, thread_);
      Trace(PTRACE_CONT, thread_, 0UL, static_cast<uint64_t>(stop));
    } else if (stop == 0 && absl::Now() > deadline) {
      return absl::DeadlineExceededError(target_.Name() +
                                         " is in a system call that cannot be interrupted; try "
                                         "again when its disk or device has answered");
    } else if (stop == 0) {
      AwaitNewsOfChildren();
    }
  }
  is_stopped_ = true;
  if ((stop & 0xff) != SIGTRAP) {
    return absl::FailedPreconditionError(absl::StrCat(
        target_.Name(), " is stopped; let it go on first, with kill -CONT ", target_.pid()));
  }
  const auto examined = platform::ExamineStop(thread_, before);
  if (!examined) return absl::NotFoundError("");
  stop_ = *examined;
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> BorrowedThread::PrepareCalls(uint64_t spare_code,
                                                      uint64_t errno_location) {
  trip_.start = spare_code;
  const std::string_view code = RoundTrip::Code();
  bool is_ready = Trace(PTRACE_GETSIGMASK, thread_, sizeof saved_mask_, &saved_mask_);
  // A kernel may refuse to write code through /proc.
  for (size_t at = 0; is_ready && at < code.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    code.copy(reinterpret_cast<char*>(&word), sizeof word, at);
    is_ready = Trace(PTRACE_POKETEXT, thread_, trip_.start + at, word);
  }
  auto plan = PlanTrip(trip_, thread_, stop_, saved_mask_, errno_location);
  // In this order, the thread has a way back after each step.
  if (!is_ready || !plan ||
      !memory_.Write(plan->way_back_at, plan->way_back.data(), plan->way_back.size()) ||
      !platform::WriteRegisters(thread_, plan->departure)) {
    return SystemError(errno, "cannot prepare a call into " + target_.Name());
  }
  plan_ = std::move(plan);
  Trace(PTRACE_SETSIGMASK, thread_, sizeof kHeldSignals, &kHeldSignals);
  const absl::StatusOr<user_regs_struct> reached = RunOn();
  if (!reached.ok()) return reached.status();
  if (platform::PlaceOf(*reached).pc != trip_.half_way())
    return SystemError(ENOMEM, "cannot map memory in " + target_.Name());
  half_way_ = *reached;
  return RoomOf(*reached) + RoundTrip::kDataOffset;
}

int BorrowedThread::Resume(int request, int signal) {
  const int stop =
      Trace(request, thread_, 0UL, static_cast<uint64_t>(signal)) ? AwaitStop(thread_) : -1;
  is_stopped_ = stop > 0;
  return stop;
}

absl::StatusOr<user_regs_struct> BorrowedThread::RunOn() {
  for (int stop = 0, signal = 0; (stop = Resume(PTRACE_SYSCALL, signal)) >= 0;) {
    signal = IsEvent(stop) || stop == kSystemCallStop ? 0 : stop;
    if (IsFault(signal)) {
      return absl::InternalError(absl::StrCat("a call into ", target_.Name(), " ended in '",
                                              strsignal(signal), "', and was given up"));
    }
    if (signal == SIGSTOP) {
      owes_stop_ = true;
      signal = 0;
    }
    user_regs_struct r{};
    if (stop != kSystemCallStop || !platform::ReadRegisters(thread_, r)) continue;
    const uint64_t pc = platform::PlaceOf(r).pc;
    if (pc != trip_.half_way() && pc != trip_.nearly_back()) continue;
    // That was the system call's start, and this is its end.
    if (Resume(PTRACE_SYSCALL) < 0) break;
    return Resumable(r);
  }
  return absl::NotFoundError(target_.Name() + " has ended");
}

absl::StatusOr<uint64_t> BorrowedThread::Call(uint64_t function,
                                              const std::array<uint64_t, 6>& arguments) {
  if (!is_stopped_ || !half_way_ ||
      !platform::WriteRegisters(thread_, ReadyToCall(trip_, *half_way_, function, arguments)))
    return absl::UnavailableError("cannot call into " + target_.Name());
  const absl::StatusOr<user_regs_struct> reached = RunOn();
  if (!reached.ok()) return reached.status();
  return ResultOf(*reached);
}

// The last steps are left to the kernel, which alone can restart a call and miss no signal.
void BorrowedThread::Restore() {
  if (half_way_ && platform::WriteRegisters(thread_, *half_way_)) RunOn().IgnoreError();
  if (plan_) SendHome(*plan_);
  Trace(PTRACE_DETACH, thread_);
}

void BorrowedThread::SendHome(Itinerary& plan) {
  // Only from this kind of stop does the kernel restart the call that the thread was in.
  for (int stop = 0; stop >= 0 && !IsEvent(stop);) {
    Trace(PTRACE_INTERRUPT, thread_);
    stop = Resume(PTRACE_CONT);
  }
  const iovec vectors{plan.vectors.data(), plan.vectors.size()};
  if (!plan.vectors.empty()) Trace(PTRACE_SETREGSET, thread_, uint64_t{NT_PRFPREG}, &vectors);
  if (!plan.has_more_to_do) Trace(PTRACE_SETSIGMASK, thread_, sizeof saved_mask_, &saved_mask_);
  platform::WriteRegisters(thread_, plan.homecoming);
}

}  // namespace whoholds::cli
