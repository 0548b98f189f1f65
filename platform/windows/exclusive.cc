#include "platform/windows/exclusive.h"

#include <atomic>
#include <cerrno>
#include <cstdlib>

#include "platform/windows/assembly.h"
#include "platform/windows/nt.h"
#include "platform/windows/own_pages.h"
#include "platform/windows/readable_ranges.h"

namespace whoholds::platform {
namespace {

constexpr size_t kStackSize = 256 * kKiB;
constexpr int kMostSecondsBlocked = 60;

// The system checks exception frames against these, and the compiler's stack probes read them.
struct StackBounds {
  uint64_t top = 0;
  uint64_t limit = 0;
  uint64_t bottom = 0;

  // Gives the thread these, and returns those that it had.
  StackBounds Install() const {
    const auto swap = [](size_t offset, uint64_t value) {
      return std::exchange(nt::FieldAt<uint64_t>(NtCurrentTeb(), offset), value);
    };
    return {swap(0x8, top), swap(0x10, limit), swap(0x1478, bottom)};
  }
};

constinit std::atomic<DWORD> holder{0};  // The lock: a thread's id, or zero.
constinit std::atomic<uint32_t> waiters{0};
constinit std::atomic<DWORD> last_thread{0};
constinit std::atomic<Outcome> failure{Outcome::kDone};
constinit StackBounds own_stack;
constinit StackBounds host_stack;
WayOut* way_out = nullptr;

constinit thread_local bool inside = false;

// TerminateThread gives no warning.
bool HasEnded(DWORD thread) {
  const nt::Handle handle(OpenThread(SYNCHRONIZE, FALSE, thread));
  return handle ? WaitForSingleObject(handle.get(), 0) == WAIT_OBJECT_0
                : GetLastError() == ERROR_INVALID_PARAMETER;
}

bool Lock(DWORD self) {
  constexpr int64_t kOneSecond = -10'000'000;
  for (int spins = 0, seconds = 0;; ++spins) {
    DWORD other = 0;
    if (holder.compare_exchange_strong(other, self)) return true;
    YieldProcessor();
    if (spins < 100) continue;
    if (nt::RtlDllShutdownInProgress() != 0) return false;
    ++waiters;
    const nt::Status status = nt::RtlWaitOnAddress(&holder, &other, sizeof other, &kOneSecond);
    --waiters;
    if (status == nt::kTimeout && (++seconds == kMostSecondsBlocked || failure != Outcome::kDone ||
                                   (HasEnded(other) && holder == other))) {
      return false;
    }
  }
}

void Unlock() {
  holder = 0;
  if (waiters != 0) nt::RtlWakeAddressSingle(&holder);
}

void CallWork(void* work) {
  host_stack = own_stack.Install();
  ForgetReadableRanges();
  const Entry entry{.caller = {.pc = way_out->pc,
                               .sp = reinterpret_cast<uint64_t>(way_out + 1),
                               .fp = way_out->fp}};
  (*static_cast<absl::FunctionRef<void(const Entry&)>*>(work))(entry);
  host_stack.Install();
}

BOOL CALLBACK SetUp(INIT_ONCE* /*once*/, void* /*argument*/, void** /*result*/) {
  void* pages = MapOwnPages(kGranule + kStackSize, MEM_RESERVE);
  if (pages == nullptr) return FALSE;
  void* limit = static_cast<char*>(pages) + kGranule;
  size_t size = kStackSize;
  if (!nt::Succeeded(
          nt::NtAllocateVirtualMemory(nt::Self(), &limit, 0, &size, MEM_COMMIT, PAGE_READWRITE))) {
    return FALSE;
  }
  const Range stack = Range::At(limit, kStackSize);
  own_stack = {stack.end, stack.begin, reinterpret_cast<uint64_t>(pages)};
  return TRUE;
}

}  // namespace

bool InitExclusive() {
  static constinit INIT_ONCE once = INIT_ONCE_STATIC_INIT;
  const nt::LastErrorKept kept;
  return InitOnceExecuteOnce(&once, SetUp, nullptr, nullptr) != 0;
}

bool IsUnobserved() {
  // A thread has no thread-locals before the loader has started it, or after it has ended it.
  return nt::FieldAt<void*>(NtCurrentTeb(), 0x58) == nullptr || inside;
}

Outcome RunExclusive(absl::FunctionRef<void(const Entry&)> work, Signals /*signals*/) {
  if (IsUnobserved()) return Outcome::kSkipped;
  if (failure != Outcome::kDone) return failure;
  const nt::LastErrorKept kept;
  const DWORD self = GetCurrentThreadId();
  const bool needs_lock = last_thread != self;
  if (needs_lock && last_thread != 0) return Outcome::kSkipped;
  inside = true;
  const int saved_errno = errno;  // The first look at it in a thread allocates.
  Outcome outcome = Outcome::kSkipped;
  if (needs_lock && !Lock(self)) {
    outcome = failure = Outcome::kStuck;
  } else {
    if (last_thread == 0 || !needs_lock) {
      if (failure == Outcome::kDone &&
          whoholds_call_on_stack(&work, CallWork, reinterpret_cast<void*>(own_stack.top),
                                 &way_out) != 0) {
        failure = Outcome::kAbandoned;
      }
      way_out = nullptr;
      outcome = failure;
    }
    if (needs_lock) Unlock();
  }
  errno = saved_errno;
  inside = false;
  return outcome;
}

bool EntryMakesCalls(Signals /*signals*/) { return false; }

void RunUnobserved(absl::FunctionRef<void()> work) {
  const bool was_inside = std::exchange(inside, true);
  work();
  inside = was_inside;
}

Range HostStack() { return {host_stack.limit, host_stack.top}; }

void KeepOthersOut() { last_thread = GetCurrentThreadId(); }

bool IsFreshFork() { return false; }
bool HasForked() { return false; }

void Abandon(Outcome /*why*/) {
  if (way_out == nullptr) std::abort();
  host_stack.Install();
  whoholds_leave_stack(way_out);
}

// No program counts on the value of its next handle.
bool WithOwnDescriptors(absl::FunctionRef<void()> work) {
  work();
  return true;
}

}  // namespace whoholds::platform
