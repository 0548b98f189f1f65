#include "hooks/python/safe_points.h"

#include <atomic>
#include <cerrno>

#include "hooks/plain_calls.h"
#include "hooks/python/census.h"
#include "hooks/python/collector.h"
#include "hooks/python/walk.h"
#include "platform/memory.h"
#include "platform/private_heap.h"
#include "tracker/session.h"

namespace whoholds::hooks::python {
namespace {

using recording::Moment;
using tracker::Nanoseconds;
using tracker::Observe;
using tracker::Tracker;

enum class State : uint8_t { kNoInterpreter, kReady, kWatching, kDone };

// A pending call runs only on the main thread. If that is blocked, a collection stands in.
constexpr Nanoseconds kOverdue = 50 * tracker::kMillisecond;
// The snapshot for a new block comes before the program has put it anywhere, and no hook may
// follow. So the pending call renews itself for a moment. The interpreter runs 32 of them at each
// check.
constexpr int kLingeringCalls = 32 * 500;
// A shorter one leaves little memory behind, and the next can use it.
constexpr Nanoseconds kLargeSnapshot = 10 * tracker::kMillisecond;

std::atomic<State> state{State::kNoInterpreter};
std::atomic<Nanoseconds> requested_at{0};
bool has_teardown_callback = false;
std::atomic<bool> call_has_work{false};
int lingering_calls = 0;
Nanoseconds last_call = 0;
std::optional<tracker::Budget> garbage_budget;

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

void TakeSnapshot(Tracker& tracker, Moment moment) {
  const Nanoseconds began = platform::Now();
  const bool recorded = tracker.holders().TakeSnapshot(moment, [&](bool whole_heap) {
    const auto lists = CollectorLists();
    return WalkHeap(tracker, std::span(lists).first(whole_heap ? lists.size() : 0));
  });
  if (!recorded)
    tracker.Note("holders", false,
                 "too many objects lead to large blocks for a snapshot to be kept");
  if (platform::Now() > began + kLargeSnapshot) platform::TrimPrivateHeap();
}

void TakeSnapshotIfWanted(Moment moment) {
  // Between finalizers, the garbage is on lists of the collector's own.
  if (state != State::kWatching || IsCollecting()) return;
  Observe([&](Tracker& t) {
    if (t.holders().schedule().Wants(moment)) TakeSnapshot(t, moment);
  });
}

// After this the modules are torn down, and whatever a collection frees was alive a moment ago.
void TearDown() {
  TakeSnapshotIfWanted(Moment::kTeardown);
  state = State::kDone;
  Observe([](Tracker& t) { t.holders().OnCollection(nullptr, std::nullopt); });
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
    Observe([](Tracker& t) { t.holders().OnCollection(nullptr, std::nullopt); });
    return;
  }
  Observe([&](Tracker& t) {
    const bool expected = t.holders().ExpectsLargeGarbage();
    std::optional<tracker::HolderGraph> graph;
    if (garbage != nullptr && (expected || garbage_budget->Available())) {
      const tracker::Pause pause(t.context().clock, expected ? nullptr : &*garbage_budget);
      graph = WalkGarbage(t, garbage);
    }
    t.holders().OnCollection(collecting, std::move(graph));
    const Nanoseconds requested = requested_at;
    if (requested == 0 || platform::Now() < requested + kOverdue) return;
    if (const auto due = t.holders().Due()) TakeSnapshot(t, *due);
  });
}

void NoteCoverage(Tracker& t) {
  t.Note("cycles", true, "the garbage of every collection, and what was left at teardown");
  const bool off = t.context().options.snapshot_budget.IsOff();
  t.Note("holders", !off,
         off ? "no snapshots were taken (--snapshot-budget off)"
             : "snapshots of Python's objects and torch's");
}

void Start() {
  const bool armed = ArmCanary(AtCollection);
  garbage_budget.emplace(10 * tracker::kMillisecond, 0.005);
  state = armed ? State::kWatching : State::kDone;
  Observe([&](Tracker& t) {
    if (!armed) return GiveUp(t, "this interpreter's collector is not laid out as expected");
    NoteCoverage(t);
  });
}

void DoRequestedWork() {
  if (CanaryMayBeFrozen()) RenewCanary();
  bool worth_watching = false;
  Observe([&](Tracker& t) {
    tracker::SnapshotSchedule& schedule = t.holders().schedule();
    worth_watching = schedule.IsWorthWatching();
    CountIfWanted(t);
    const auto due = t.holders().Due();
    if (!due) return;
    TakeSnapshot(t, *due);
    lingering_calls = schedule.WantsFollowUp() ? kLingeringCalls : 0;
  });
  if (worth_watching && !has_teardown_callback) RegisterAtExit();
}

void Linger() {
  // A long gap between two calls was a wait of some kind, and nothing has moved since it began.
  const bool waited = platform::Now() >= last_call + tracker::kLasting;
  lingering_calls = waited ? 0 : lingering_calls - 1;
  if (lingering_calls > 0) return;
  Observe([&](Tracker& t) {
    const Moment moment = waited ? Moment::kSleep : Moment::kPlateau;
    if (t.holders().schedule().WantsFollowUp() && t.holders().schedule().Wants(moment))
      TakeSnapshot(t, moment);
  });
}

int PendingCall(void* /*unused*/) {
  const bool has_work = call_has_work.exchange(false);
  if (py.PyErr_Occurred() == nullptr && state == State::kReady) Start();
  if (state != State::kWatching || !IsRunning() || IsCollecting() ||
      py.PyErr_Occurred() != nullptr) {
    lingering_calls = 0;
  } else if (has_work) {
    DoRequestedWork();
  } else if (lingering_calls > 0) {
    Linger();
  }
  last_call = platform::Now();
  requested_at = lingering_calls > 0 ? last_call : 0;
  if (lingering_calls > 0) RequestCall();
  return 0;
}

}  // namespace

bool WantsCall(Tracker& tracker) {
  const Interpreter* interpreter = TheInterpreter();
  if (interpreter == nullptr || state == State::kDone) return false;
  if (state == State::kNoInterpreter) {
    state = State::kReady;
    if (!LoadApi(*interpreter)) GiveUp(tracker, "this interpreter does not export what is needed");
    if (!platform::CanReadMemory()) GiveUp(tracker, "the system forbids process_vm_readv");
    if (state == State::kDone) return false;
  }
  if ((call_has_work && requested_at != 0) || interpreter->this_thread_state() == nullptr ||
      py.PyInterpreterState_Main() == nullptr)
    return false;
  if (state == State::kWatching) {
    if (!IsRunning()) return false;
    if (!HasOneInterpreter()) {
      GiveUp(tracker, "the program started a subinterpreter");
      return false;
    }
    tracker::SnapshotSchedule& schedule = tracker.holders().schedule();
    const bool wanted = tracker.holders().Due() || CanaryMayBeFrozen() || WantsCensus(tracker) ||
                        (!has_teardown_callback && schedule.IsWorthWatching());
    if (schedule.over_budget() && !tracker.context().options.snapshot_budget.IsOff()) {
      tracker.Note("snapshots", false, "some were skipped to keep pauses within --snapshot-budget");
    }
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
  Observe([&](Tracker& t) { wanted = t.holders().schedule().Wants(Moment::kSleep); });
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

int AtSafePoint(absl::FunctionRef<void(Tracker&)> look) {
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
      Observe(look);
    }
    py.PyGILState_Release(held);
    if (!is_busy) return can_read ? 0 : ENOTSUP;
    if (had_gil) break;
    PlainSleep(5);
  }
  return EBUSY;
}

int SnapshotNow() {
  return AtSafePoint([](Tracker& t) { TakeSnapshot(t, Moment::kSleep); });
}

}  // namespace whoholds::hooks::python
