// A program that confines itself must not die of a system call that only the shim makes.

#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "hooks/hook.h"
#include "hooks/libc/exec.h"
#include "hooks/libc/real.h"
#include "platform/confinement.h"
#include "platform/linux/seccomp_filter.h"
#include "platform/linux/vetted_filters.h"
#include "platform/memory.h"

namespace whoholds::hooks {
namespace {

using platform::FilterEffect;

bool CanRead(Range range) {
  for (uint64_t at = RoundDown(range.begin, kSmallestPage); at < range.end; at += kSmallestPage) {
    if (!platform::IsReadable(at)) return false;
  }
  return !range.empty();
}

// libseccomp asks what the kernel can do by passing it no filter.
FilterEffect EffectAt(uint64_t address) {
  if (!CanRead(Range::Of(address, sizeof(sock_fprog)))) return FilterEffect::kNone;
  const auto& program = *reinterpret_cast<const sock_fprog*>(address);
  const std::span<const sock_filter> filter(program.filter, program.len);
  return CanRead(Range::At(filter.data(), filter.size_bytes())) ? platform::EffectOf(filter)
                                                                : FilterEffect::kNone;
}

// A vfork child would stop its parent's watch.
bool IsOwnWatch() {
  return tracker::IsWatching() && (tracker::OwnsRecording() || platform::IsFreshFork());
}

// A program gives up new privileges in order to set a filter, perhaps by a call that passes no
// hook. So this may be the last chance to examine it.
[[gnu::noinline]] void BeforeGivingUpPrivileges() {
  if (platform::IsFilterDue() || !IsOwnWatch()) return;
  tracker::Observe([](tracker::Tracker& t) { t.OnSleep(0); });
  platform::ExpectFilter();
}

// True if the watch goes on, with the filter counted as vetted.
bool BeforeFilter(bool is_strict, uint64_t filter) {
  platform::StopExpectingFilter();
  if (!IsOwnWatch()) return false;
  bool is_vetted = false;
  tracker::Observe([&](tracker::Tracker& t) {
    const FilterEffect effect = is_strict ? FilterEffect::kFatal : EffectAt(filter);
    is_vetted = effect != FilterEffect::kFatal;
    if (is_vetted) platform::AddVettedFilters(1);
    if (effect == FilterEffect::kDeniesReads) t.OnReadsForbidden();
    if (is_vetted) return;
    t.Note("seccomp", false,
           "a process set a filter that kills for a system call which whoholds makes, so from then "
           "on it and its children ran unwatched");
    t.OnEnd(recording::Ending::kStopped);
    tracker::followed_from = SIZE_MAX;
    StopFollowingExec();
  });
  return is_vetted;
}

[[gnu::noinline]] int64_t SetFilter(bool is_strict, uint64_t filter,
                                    absl::FunctionRef<int64_t()> set) {
  const bool is_vetted = BeforeFilter(is_strict, filter);
  const int64_t result = set();
  if (is_vetted && result < 0) platform::AddVettedFilters(-1);
  if (is_vetted && result >= 0) UpdateHandoff(platform::FiltersEntry().text());
  return result;
}

template <typename Call>
int64_t Control(int option, uint64_t a, uint64_t b, Call call) {
  if (option == PR_SET_NO_NEW_PRIVS && a == 1) BeforeGivingUpPrivileges();
  if (option != PR_SET_SECCOMP) return call();
  return SetFilter(static_cast<int>(a) == SECCOMP_MODE_STRICT, b, call);
}

}  // namespace

// Both are variadic, and on x86-64 and aarch64 they find their arguments where these do.

WHOHOLDS_HOOK("prctl", int, Prctl, (int option, uint64_t a, uint64_t b, uint64_t c, uint64_t d)) {
  return static_cast<int>(Control(option, a, b, [&] { return real::prctl(option, a, b, c, d); }));
}

WHOHOLDS_HOOK("syscall", int64_t, RawSyscall,
              (int64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
               uint64_t f)) {
  const auto call = [&] {
    int64_t result = real::syscall(number, a, b, c, d, e, f);
    // A tail call would store `f` back into the caller's stack, where another variable may be.
    asm volatile("" : "+r"(result));
    return result;
  };
  if (static_cast<int>(number) == SYS_prctl) return Control(static_cast<int>(a), b, c, call);
  if (static_cast<int>(number) != SYS_seccomp) return call();
  const auto operation = static_cast<uint32_t>(a);
  const bool is_strict = operation == SECCOMP_SET_MODE_STRICT && static_cast<uint32_t>(b) == 0;
  return is_strict || operation == SECCOMP_SET_MODE_FILTER ? SetFilter(is_strict, c, call) : call();
}

}  // namespace whoholds::hooks
