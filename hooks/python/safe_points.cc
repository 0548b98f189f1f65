#include "hooks/python/safe_points.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>

#include "hooks/plain_calls.h"
#include "hooks/python/allocators.h"
#include "hooks/python/cells.h"
#include "hooks/python/census.h"
#include "hooks/python/collector.h"
#include "hooks/python/walk.h"
#include "platform/memory.h"
#include "tracker/session.h"

namespace whoholds::hooks::python {
namespace {

using recording::Moment;
using tracker::Nanoseconds;
using tracker::Observe;
using tracker::SnapshotRequest;
using tracker::Tracker;

enum class State : uint8_t { kNoInterpreter, kReady, kWatching, kDone };

// A pending call runs only on the main thread. If that is blocked, a collection stands in.
constexpr Nanoseconds kOverdue = 50 * tracker::kMillisecond;
// The snapshot for a new block comes before the program has put it anywhere, and no hook may
// follow. So a second one is deferred by about 500 of the interpreter's checks, during which the
// pending call renews itself. The interpreter runs 32 pending calls at each check.
constexpr int kCallsToDefer = 32 * 500;
// Each deferral takes about 2 ms. A program that has grown for so long will most likely pass more
// hooks.
constexpr uint64_t kMostCallsForSlightGrowth = uint64_t{8} * kCallsToDefer;
constexpr int kCallsPerReading = 16;  // Of the clock, meanwhile.
// A count that came too early is repeated after so many calls. The last is for a deep way back from
// a library, and the first for a program that ends before that.
constexpr std::array kCallsToRecounts = {32 * 2, 32 * 12, 32 * 100};

std::atomic<State> state{State::kNoInterpreter};
std::atomic<Nanoseconds> requested_at{0};
// It stays set, since other threads may have freed it all by the time that the main one runs again.
std::atomic<bool> has_held_much{false};
bool has_teardown_callback = false;
std::atomic<bool> call_has_work{false};
int deferred_calls = 0;
uint64_t all_deferred_calls = 0;
int calls_since_count = kCallsToRecounts.back();
Nanoseconds last_call = 0;

bool IsRunning() { return TheInterpreter()->is_initialized() != 0; }

bool IsInterpreter(const void* address) {
  return state == State::kWatching &&
         TheInterpreter()->module.range.Contains(reinterpret_cast<uint64_t>(address));
}

bool HasOneInterpreter() { return py.PyInterpreterState_Head() == py.PyInterpreterState_Main(); }

void GiveUp(Tracker& tracker, const std::string& why) {
  state = State::kDone;
  tracker.Note("holders", false, why);
  tracker.Note("cycles", false, why);
}

void TakeSnapshot(Tracker& tracker, const SnapshotRequest& request) {
  RecordNewCells(tracker);
  tracker.snapshots().Take(request, [&](bool whole_heap, tracker::Task& task) {
    const auto lists = CollectorLists();
    return WalkHeap(tracker, std::span(lists).first(whole_heap ? lists.size() : 0), task);
  });
}

void TakeSnapshotIfWanted(Moment moment) {
  // Between finalizers, the garbage is on lists of the collector's own.
  if (state != State::kWatching || IsCollecting()) return;
  Observe([&](Tracker& t) {
    if (const auto request = t.snapshots().WantedAt(moment)) TakeSnapshot(t, *request);
  });
}

// After this the modules are torn down, and whatever a collection frees was alive a moment ago.
void TearDown() {
  TakeSnapshotIfWanted(Moment::kTeardown);
  state = State::kDone;
  Observe([](Tracker& t) {
    t.snapshots().ForgetCollection();
    t.OnTeardown();
  });
  DisarmCanary();
}

const Object* AtExit(const Object* /*self*/, const Object* const* /*arguments*/, size_t /*count*/,
                     const Object* /*names*/) {
  if (state == State::kWatching) TearDown();
  return NewNone();
}

// Through the module's table of functions, so that nothing is imported.
void RegisterAtExit() {
  has_teardown_callback = true;
  const UncountedAllocations uncounted;
  const void* first = Field<const void*>(py.PyInit_atexit(), offset::kModuleDefinitionMethods);
  if (std::string_view(Field<const char*>(first, offset::kMethodName)) != "register" ||
      Field<int>(first, offset::kMethodFlags) != (kTakesArguments | kTakesKeywords))
    return;
  const Object* function = NewFunction(AtExit);
  const Object* arguments = function != nullptr ? py.PyTuple_Pack(1, function) : nullptr;
  using Register = const Object* (*)(const Object*, const Object*, const Object*);
  const Object* result = arguments != nullptr ? Field<Register>(first, offset::kMethodFunction)(
                                                    nullptr, arguments, nullptr)
                                              : nullptr;
  if (result == nullptr) py.PyErr_Clear();
  for (const Object* each : {function, arguments, result}) py.Py_DecRef(each);
}

void AtCollection(const Link* garbage, const int* collecting) {
  if (state != State::kWatching) return DisarmCanary();
  if (!IsRunning()) {
    // Start-up, or a teardown whose callback was never registered or was removed.
    Observe([](Tracker& t) { t.snapshots().ForgetCollection(); });
    return;
  }
  Observe([&](Tracker& t) {
    t.snapshots().OnCollection(collecting, [&](tracker::Task& task) {
      return garbage != nullptr ? WalkGarbage(t, garbage, task) : std::nullopt;
    });
    const Nanoseconds requested = requested_at;
    if (requested == 0 || platform::Now() < requested + kOverdue) return;
    // The main thread may be in a native call that builds them.
    if (t.snapshots().WantsGroups()) calls_since_count = 0;
    CountIfWanted(t);
    if (const auto due = t.snapshots().Due()) TakeSnapshot(t, *due);
  });
}

void NoteCoverage(Tracker& t) {
  t.Note("cycles", true, "the garbage of every collection, and what was left at teardown");
  const bool off = t.options().snapshot_budget.IsOff();
  t.Note("holders", !off,
         off ? "no snapshots were taken (--snapshot-budget off)"
             : "snapshots of Python's objects and torch's");
}

void Start() {
  if (py.layout.is_free_threaded) {
    // Here two threads may come at once.
    if (state.exchange(State::kDone) == State::kReady) WrapAllocators(*TheInterpreter());
    return;
  }
  const bool armed = ArmCanary(AtCollection);
  state = armed ? State::kWatching : State::kDone;
  Observe([&](Tracker& t) {
    if (!armed) return GiveUp(t, "this interpreter's collector is not laid out as expected");
    NoteCoverage(t);
  });
}

void DoRequestedWork() {
  if (CanaryMayBeFrozen()) RenewCanary();
  Observe([&](Tracker& t) {
    t.snapshots().TakeLine();
    RecordNewCells(t);
    // The two make one pause.
    t.WhilePaused([&] {
      if (t.snapshots().WantsGroups()) {
        CountNow(t);
        if (t.snapshots().WasCountLate()) calls_since_count = 0;
      }
      const auto due = t.snapshots().Due();
      if (!due) return;
      TakeSnapshot(t, *due);
      const bool is_slight = due->job == recording::Job::kFineSnapshot;
      const bool defers = t.snapshots().WantsFollowUp() &&
                          (!is_slight || all_deferred_calls < kMostCallsForSlightGrowth);
      deferred_calls = defers ? kCallsToDefer : 0;
    });
  });
  if (has_held_much && !has_teardown_callback) RegisterAtExit();
}

void TakeDeferredSnapshotIfDue(bool reads_clock) {
  // A long gap between two calls was a wait of some kind, and nothing has moved since it began.
  const bool waited = reads_clock && platform::Now() >= last_call + tracker::kLasting;
  deferred_calls = waited ? 0 : deferred_calls - 1;
  ++all_deferred_calls;
  if (deferred_calls > 0) return;
  Observe([&](Tracker& t) {
    if (!t.snapshots().WantsFollowUp()) return;
    if (const auto request = t.snapshots().WantedAt(waited ? Moment::kSleep : Moment::kPlateau))
      TakeSnapshot(t, *request);
  });
}

void RecountIfDue() {
  if (calls_since_count == kCallsToRecounts.back()) return;
  ++calls_since_count;
  if (std::ranges::count(kCallsToRecounts, calls_since_count) == 0) return;
  Observe([](Tracker& t) {
    t.snapshots().AskForCount();
    CountIfWanted(t);
  });
}

int PendingCall(void* /*unused*/) {
  const bool has_work = call_has_work && call_has_work.exchange(false);
  const bool reads_clock = has_work || deferred_calls % kCallsPerReading == 0;
  if (py.PyErr_Occurred() == nullptr && state == State::kReady) Start();
  if (state != State::kWatching || !IsRunning() || IsCollecting() ||
      py.PyErr_Occurred() != nullptr) {
    deferred_calls = 0;
    calls_since_count = kCallsToRecounts.back();
  } else if (has_work) {
    DoRequestedWork();
  } else {
    if (deferred_calls > 0) TakeDeferredSnapshotIfDue(reads_clock);
    RecountIfDue();
  }
  if (reads_clock) last_call = platform::Now();
  const bool has_more = deferred_calls > 0 || calls_since_count < kCallsToRecounts.back();
  requested_at = has_more ? last_call : 0;
  if (has_more) RequestCall();
  return 0;
}

}  // namespace

bool WantsCall(Tracker& tracker) {
  const Interpreter* interpreter = TheInterpreter();
  if (interpreter == nullptr || state == State::kDone) return false;
  if (state == State::kNoInterpreter) {
    state = State::kReady;
    if (!LoadApi(*interpreter)) GiveUp(tracker, "this interpreter does not export what is needed");
    if (!platform::CanReadMemory())
      GiveUp(tracker, "the system forbids process_vm_readv or process_vm_writev");
    if (state == State::kDone) return false;
  }
  if (!has_held_much && tracker.snapshots().IsWorthWatching()) has_held_much = true;
  // A library's own thread may ask for the line that waits for it, and for nothing else.
  const bool may_ask = interpreter->this_thread_state() != nullptr ||
                       (state == State::kWatching && tracker.snapshots().WantsLine());
  if ((call_has_work && requested_at != 0) || !may_ask || py.PyInterpreterState_Main() == nullptr)
    return false;
  if (state == State::kWatching) {
    if (!IsRunning()) return false;
    if (!HasOneInterpreter()) {
      GiveUp(tracker, "the program started a subinterpreter");
      return false;
    }
    const bool wanted = tracker.snapshots().Due() || CanaryMayBeFrozen() ||
                        tracker.snapshots().WantsGroups() || tracker.snapshots().WantsLine() ||
                        tracker.snapshots().HasNewCells() ||
                        (!has_teardown_callback && has_held_much);
    if (!wanted) return false;
  }
  call_has_work = true;
  Nanoseconds none = 0;
  return requested_at.compare_exchange_strong(none, platform::Now());
}

void RequestCall() {
  const int saved_errno = errno;
  if (py.Py_AddPendingCall(PendingCall, nullptr) != 0) requested_at = 0;
  errno = saved_errno;
}

bool IsOwnSleep(const void* caller) {
  return IsInterpreter(caller) && IsRunning() && TheInterpreter()->this_thread_state() != nullptr;
}

void BeforeSleep(const void* caller) {
  if (!IsOwnSleep(caller)) return;
  bool wanted = false;
  Observe([&](Tracker& t) { wanted = t.snapshots().WantedAt(Moment::kSleep).has_value(); });
  if (!wanted) return;
  const int saved_errno = errno;
  const int held = py.PyGILState_Ensure();
  TakeSnapshotIfWanted(Moment::kSleep);
  py.PyGILState_Release(held);
  errno = saved_errno;
}

bool MayReadObjects(const void* caller) {
  return IsInterpreter(caller) && IsRunning() && py.PyGILState_Check() != 0 &&
         HasOneInterpreter() && !IsCollecting();
}

void BeforeExit(const void* caller) {
  if (IsInterpreter(caller) && IsRunning() && py.PyGILState_Check() != 0)
    TakeSnapshotIfWanted(Moment::kTeardown);
}

void BeforeError() {
  if (state != State::kWatching || !IsRunning() || !HasOneInterpreter() ||
      py.PyGILState_Check() == 0 || IsCollecting())
    return;
  Observe([](Tracker& t) {
    const auto due = t.snapshots().Due();
    if (due && due->at_refusal) TakeSnapshot(t, *due);
  });
}

int AtSafePoint(absl::FunctionRef<void(Tracker&)> work) {
  constexpr int kMostTries = 200;
  Observe([](Tracker&) {});  // WantsCall follows, and loads the interpreter's functions.
  for (int tries = 0; tries < kMostTries; ++tries) {
    if (state == State::kNoInterpreter || state == State::kDone || !IsRunning()) return ENOTSUP;
    const bool had_gil = py.PyGILState_Check() != 0;
    const int held = py.PyGILState_Ensure();
    if (state == State::kReady && py.PyErr_Occurred() == nullptr) Start();
    const bool can_read = state == State::kWatching && HasOneInterpreter();
    const bool is_busy = can_read && IsCollecting();
    if (can_read && !is_busy) {
      Observe(NoteCoverage);
      Observe(work);
    }
    py.PyGILState_Release(held);
    if (!is_busy) return can_read ? 0 : ENOTSUP;
    if (had_gil) break;
    PlainSleep(5);
  }
  return EBUSY;
}

void AccountNow() {
  AtSafePoint([](Tracker& t) {
    if (!t.options().snapshot_budget.IsOff()) CountNow(t);
  });
  Observe([](Tracker& t) { t.OnAccountWanted(); });
}

int SnapshotNow(bool whole_heap) {
  return AtSafePoint(
      [&](Tracker& t) { TakeSnapshot(t, {.moment = Moment::kSleep, .whole_heap = whole_heap}); });
}

}  // namespace whoholds::hooks::python
