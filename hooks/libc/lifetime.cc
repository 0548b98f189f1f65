// The moments at which a program sleeps, forks or ends, which are good ones to examine it.

#include <cerrno>
#include <csignal>
#include <ctime>

#include "hooks/hook.h"
#include "hooks/libc/interruption.h"
#include "hooks/libc/lifetime.h"
#include "hooks/libc/real.h"
#include "hooks/python/census.h"
#include "hooks/python/safe_points.h"
#include "platform/exclusive.h"
#include "platform/linux/vetted_filters.h"
#include "platform/memory.h"

namespace whoholds::hooks {
namespace {

using platform::kMillisecond;
using platform::kSecond;
using platform::Nanoseconds;
using tracker::Observe;
using tracker::Tracker;

constexpr Nanoseconds kShortestSleep = 20 * kMillisecond;
constexpr Nanoseconds kLongestSleep = 3600 * kSecond;

bool IsLongSleep(Nanoseconds duration) {
  return duration >= kShortestSleep && tracker::MayObserve() && !platform::IsFreshFork();
}

void BeforeSleep(Nanoseconds duration, const void* caller) {
  python::BeforeSleep(caller);
  native::BeforeSleep();
  Observe([&](Tracker& t) { t.OnSleep(std::min(duration, kLongestSleep)); });
}

// Tells the tracker, and says whether a signal has ended the sleep before it began.
bool EndsEarly(Nanoseconds duration, const void* caller = nullptr) {
  if (!IsLongSleep(duration) || !IsInterruptedDuring([&] { BeforeSleep(duration, caller); }))
    return false;
  errno = EINTR;
  return true;
}

void BeforeSleepUntil(Nanoseconds duration, const void* caller) {
  Tracker::PauseMark mark{};
  Observe([&](Tracker& t) { mark = t.BeforeSleepUntil(); });
  BeforeSleep(duration, caller);
  Observe([&](Tracker& t) { t.AfterSleepUntil(mark, duration); });
}

// Zero for what the kernel would refuse.
Nanoseconds Length(const timespec* time) {
  if (!tracker::MayObserve()) return 0;
  if (!platform::IsReadable(reinterpret_cast<uint64_t>(time)) ||
      !platform::IsReadable(reinterpret_cast<uint64_t>(&time->tv_nsec)) || time->tv_sec < 0) {
    return 0;
  }
  return (time->tv_sec * kSecond) + time->tv_nsec;
}

}  // namespace

void Ending(recording::Ending ending) {
  if (ending == recording::Ending::kExec) platform::SettleExpectedFilter();
  if (ending == recording::Ending::kExit && tracker::OwnsRecording()) native::ScanAtExit();
  if (!tracker::OwnsRecording()) return;
  Observe([&](Tracker& t) { t.OnEnd(ending); });
}

WHOHOLDS_HOOK("nanosleep", int, Nanosleep, (const timespec* time, timespec* left)) {
  if (!EndsEarly(Length(time), __builtin_return_address(0))) return real::nanosleep(time, left);
  if (left != nullptr) *left = *time;
  return -1;
}

WHOHOLDS_HOOK("clock_nanosleep", int, ClockNanosleep,
              (clockid_t clock, int flags, const timespec* time, timespec* left)) {
  const void* const caller = __builtin_return_address(0);
  if (timespec now{}; (flags & TIMER_ABSTIME) == 0) {
    if (IsLongSleep(Length(time)) &&
        IsInterruptedDuring([&] { BeforeSleep(Length(time), caller); })) {
      if (left != nullptr) *left = *time;
      return EINTR;
    }
  } else if ((clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME) &&
             clock_gettime(clock, &now) == 0) {
    const Nanoseconds duration = SaturatingSub(Length(time), (now.tv_sec * kSecond) + now.tv_nsec);
    const auto work = [&] { BeforeSleepUntil(duration, caller); };
    if (IsLongSleep(duration) &&
        (python::IsOwnSleep(caller) ? MustInterpreterRetry(Length(time), work)
                                    : IsInterruptedDuring(work))) {
      return EINTR;
    }
  }
  return real::clock_nanosleep(clock, flags, time, left);
}

WHOHOLDS_HOOK("usleep", int, Usleep, (useconds_t microseconds)) {
  return EndsEarly(Nanoseconds{microseconds} * 1000) ? -1 : real::usleep(microseconds);
}

WHOHOLDS_HOOK("sleep", unsigned, Sleep, (unsigned seconds)) {
  return EndsEarly(seconds * kSecond) ? seconds : real::sleep(seconds);
}

WHOHOLDS_HOOK("select", int, Select,
              (int count, fd_set* reading, fd_set* writing, fd_set* failing, timeval* time)) {
  if (count == 0 && time != nullptr &&
      EndsEarly((time->tv_sec * kSecond) + (time->tv_usec * 1000), __builtin_return_address(0))) {
    return -1;
  }
  return real::select(count, reading, writing, failing, time);
}

WHOHOLDS_HOOK("kill", int, Kill, (pid_t target, int signal)) {
  if ((signal != SIGKILL && signal != SIGTERM && signal != SIGINT) || !tracker::OwnsRecording())
    return real::kill(target, signal);
  if (target != platform::ProcessId()) {
    if (signal != SIGINT) Observe([&](Tracker& t) { t.BeforeKillingChild(target); });
  } else if (HasDefaultAction(signal)) {
    // This is the program's end, and stands for its exit.
    python::BeforeSleep(__builtin_return_address(0));
    Observe([&](Tracker& t) {
      t.OnSleep(0);
      t.OnQuestion();
      // After Ctrl-C, an interpreter tidies up and then ends this way.
      if (signal == SIGINT && !t.writer().header().teardown.IsSet()) t.OnTeardown();
    });
  }
  return real::kill(target, signal);
}

// Only an interpreter's fork is of interest. Any other child is noticed at its first event.
WHOHOLDS_HOOK("fork", pid_t, Fork, ()) {
  if (!python::MayReadObjects(__builtin_return_address(0))) return real::fork();
  Observe([](Tracker& t) { python::CountBeforeFork(t); });
  const pid_t child = real::fork();
  if (child == 0) Observe([](Tracker& t) { t.AfterForkInChild(); });
  if (child > 0) Observe([&](Tracker& t) { t.AfterForkInParent(child); });
  return child;
}

WHOHOLDS_HOOK("_exit", void, Exit, (int status)) {
  if (tracker::OwnsRecording()) {
    Observe([](Tracker& t) { t.OnAbruptExit(); });
    python::BeforeExit(__builtin_return_address(0));
  }
  Ending(recording::Ending::kExit);
  real::_exit(status);
}
WHOHOLDS_ALIAS("_Exit", "_exit");

WHOHOLDS_HOOK("quick_exit", void, QuickExit, (int status)) {
  Ending(recording::Ending::kExit);
  real::quick_exit(status);
}

WHOHOLDS_HOOK("dlclose", int, Dlclose, (void* library)) {
  const int result = real::dlclose(library);
  Observe([](Tracker& t) { t.OnLibraryUnloaded(); });
  return result;
}

}  // namespace whoholds::hooks
