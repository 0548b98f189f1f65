#include "platform/helper_thread.h"

#include <linux/futex.h>
#include <pthread.h>

#include <atomic>
#include <climits>
#include <csignal>

#include "platform/linux/syscall.h"

namespace whoholds::platform {
namespace {

enum State : uint32_t { kIdle, kClaimed, kPosted, kDone, kAbandoned };

constinit std::atomic<uint32_t> state{kIdle};
constinit std::atomic<int64_t> owner{0};
constinit Errand current;

void Set(State next) {
  state = next;
  Syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, INT_MAX);
}

bool Change(uint32_t from, State to) {
  if (!state.compare_exchange_strong(from, to)) return false;
  Syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, INT_MAX);
  return true;
}

bool WaitFor(State wanted, Nanoseconds deadline) {
  for (uint32_t seen = state; seen != wanted; seen = state) {
    const Nanoseconds now = Now();
    if (now >= deadline) return false;
    const timespec left{static_cast<time_t>((deadline - now) / kSecond),
                        static_cast<int64_t>((deadline - now) % kSecond)};
    Syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, seen, &left);
  }
  return true;
}

void* Serve(void* /*unused*/) {
  pthread_setname_np(pthread_self(), "whoholds");
  while (true) {
    const uint32_t seen = state;
    if (seen == kPosted) current.work(current);
    if (seen != kPosted && seen != kAbandoned) {
      Syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, seen, nullptr);
    } else if (!Change(kPosted, kDone)) {
      Set(kIdle);
    }
  }
}

}  // namespace

bool StartHelperThread() {
  int64_t started_by = 0;
  if (!owner.compare_exchange_strong(started_by, ProcessId())) return started_by == ProcessId();
  sigset_t all;
  sigfillset(&all);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread = 0;
  // The thread inherits the mask.
  sigset_t previous;
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const bool started = pthread_create(&thread, &attributes, Serve, nullptr) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
  if (!started) owner = -1;
  return started;
}

bool RunOnHelperThread(Errand& errand, Nanoseconds limit) {
  if (owner != ProcessId()) return false;
  const Nanoseconds deadline = Now() + limit;
  while (!Change(kIdle, kClaimed)) {
    if (!WaitFor(kIdle, deadline)) return false;
  }
  current = errand;
  Set(kPosted);
  if (!WaitFor(kDone, deadline) && Change(kPosted, kAbandoned)) return false;
  errand.words = current.words;
  Set(kIdle);
  return true;
}

}  // namespace whoholds::platform
