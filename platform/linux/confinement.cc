#include "platform/confinement.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "platform/exclusive.h"
#include "platform/linux/proc_files.h"
#include "platform/linux/seccomp_filter.h"
#include "platform/linux/syscall.h"
#include "platform/linux/vetted_filters.h"
#include "platform/memory_limit.h"
#include "platform/process.h"

namespace whoholds::platform {
namespace {

// Each count of the filters uses up this much of the run for each page of the status file, and
// a second can be saved up. So counting takes about a hundredth of a busy loop's time.
constexpr Nanoseconds kTimePerCount = 4 * kMillisecond;
constexpr Nanoseconds kMostSavedTime = kSecond;
// In the hand-off's syntax, which gives the length of the value.
constexpr std::string_view kFiltersEntry = ";filters=5:";

constinit std::atomic<int64_t> vetted_filters{0};
constinit Nanoseconds counted_until = 0;
thread_local bool is_filter_due = false;

// A filter may also make this call fail. EINVAL means a kernel without seccomp.
bool HasAnyFilter() {
  const int64_t mode = Syscall(SYS_prctl, PR_GET_SECCOMP);
  return mode != 0 && mode != -EINVAL;
}

struct FilterCount {
  int64_t least;
  bool is_exact;  // Kernels before 5.9 only say whether there are any.
};

FilterCount CountFilters(const ThreadStatus& status) {
  if (const auto count = status.Field("\nSeccomp_filters:"))
    return {static_cast<int64_t>(*count), true};
  const bool has_any =
      status.empty() ? HasAnyFilter() : status.Field("\nSeccomp:").value_or(0) != 0;
  return {has_any ? 1 : 0, !has_any};
}

// The child shares no memory, since on older kernels a fatal signal would end all who do. It sends
// no SIGCHLD, and no ordinary wait() sees it.
bool DoOwnCallsKill() {
  const uint64_t all = ~uint64_t{0};
  uint64_t previous = 0;
  Syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &previous, 8);
  const int64_t child = Syscall(SYS_clone, 0, 0, 0, 0, 0);
  if (child == 0) {
    Syscall(SYS_prctl, PR_SET_DUMPABLE, 0);
    // With this argument each of them fails or does nothing. Filters look into those of two.
    for (const int call : OwnCalls()) {
      if (call != SYS_clone) Syscall(call, call == SYS_prctl ? PR_GET_SECCOMP : -1);
    }
    Syscall(SYS_exit_group, 0);
  }
  int status = 0;
  if (child > 0) Syscall(SYS_wait4, child, &status, __WALL, nullptr);
  Syscall(SYS_rt_sigprocmask, SIG_SETMASK, &previous, nullptr, 8);
  return WIFSIGNALED(status);
}

bool Vet(FilterCount count) {
  if (count.is_exact && count.least <= vetted_filters) return true;
  if (DoOwnCallsKill()) return false;
  vetted_filters = count.least;
  return true;
}

}  // namespace

bool VetFilters() {
  is_filter_due = false;
  return !HasAnyFilter() || Vet(CountFilters(ThreadStatus()));
}

bool IsFilterDue() { return is_filter_due; }

bool MayBeConfined() { return is_filter_due || (vetted_filters == 0 && HasAnyFilter()); }

[[gnu::hot]] void AskBeforeFirstCall(absl::FunctionRef<void()> work) {
  before_next_call = [] {
    if (MayBeConfined()) Abandon(Outcome::kConfined);
  };
  work();
  before_next_call = nullptr;
}

bool HasGainedFilter() {
  if (vetted_filters == 0) return false;
  const Nanoseconds now = Now();
  if (now < counted_until) return false;
  counted_until = std::max(counted_until, SaturatingSub(now, kMostSavedTime)) + kTimePerCount;
  int64_t count = 0;
  WithOwnDescriptors([&] {
    const ThreadStatus status;
    count = CountFilters(status).least;
    counted_until += status.file_size() / kSmallestPage * kTimePerCount;
  });
  return count > vetted_filters;
}

void ExpectFilter() { is_filter_due = true; }

void StopExpectingFilter() { is_filter_due = false; }

void SettleExpectedFilter() {
  if (!is_filter_due) return;
  RunExclusive(
      [](const Entry&) { is_filter_due = CountFilters(ThreadStatus()).least > vetted_filters; },
      Signals::kLeftAlone);
}

void AddVettedFilters(int count) { vetted_filters += count; }

FiltersEntry::FiltersEntry() {
  kFiltersEntry.substr(1).copy(text_.data(), text_.size());
  auto digit = text_.rbegin();
  *digit++ = ';';
  for (int64_t left = vetted_filters; *digit != ':'; left /= 10)
    *digit++ = static_cast<char>('0' + (left % 10));
}

bool InheritFilters(std::optional<std::string_view> handoff) {
  const FilterCount count = CountFilters(ThreadStatus());
  const size_t entry = handoff ? handoff->rfind(kFiltersEntry) : std::string_view::npos;
  const auto handed_on = entry != std::string_view::npos
                             ? NumberAfter(handoff->substr(entry), kFiltersEntry)
                             : std::nullopt;
  // Under a filter that has come since, even a child process in which to try it may be fatal.
  const bool has_new = handed_on && count.least > static_cast<int64_t>(*handed_on);
  if (handed_on && !has_new && count.is_exact) vetted_filters = count.least;
  is_filter_due = has_new || !Vet(count);
  return !is_filter_due;
}

}  // namespace whoholds::platform
