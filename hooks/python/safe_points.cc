#include "hooks/python/safe_points.h"

#include <atomic>
#include <cerrno>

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
constexpr uint64_t kTrimAfterObjects = 50'000;

std::atomic<State> state{State::kNoInterpreter};
std::atomic<Nanoseconds> requested_at{0};
bool has_teardown_callback = false;
tracker::Budget* garbage_budget = nullptr;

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
  uint64_t visited = 0;
  const bool recorded = tracker.holders().TakeSnapshot(moment, [&](bool whole_heap) {
    const auto lists = CollectorLists();
    tracker::HolderGraph graph =
        WalkHeap(tracker, std::span(lists).first(whole_heap ? lists.size() : 0));
    visited = graph.objects_visited;
    return graph;
  });
  if (!recorded)
    tracker.Note("holders", false,
                 "too many objects lead to large blocks for a snapshot to be kept");
  if (visited >= kTrimAfterObjects) platform::TrimPrivateHeap();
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
  constexpr size_t kMethods = 64;
  constexpr int kArgumentsAndKeywords = 3;
  has_teardown_callback = true;
  const UncountedAllocations uncounted;
  const void* first = Field<const void*>(py.PyInit_atexit(), kMethods);
  if (std::string_view(Field<const char*>(first, 0)) != "register" ||
      Field<int>(first, 16) != kArgumentsAndKeywords)
    return;
  const Object* function = NewFunction(AtExit);
  const Object* arguments = function != nullptr ? py.PyTuple_Pack(1, function) : nullptr;
  using Register = const Object* (*)(const Object*, const Object*, const Object*);
  const Object* result =
      arguments != nullptr ? Field<Register>(first, 8)(nullptr, arguments, nullptr) : nullptr;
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
      const tracker::Pause pause(t.context().clock, expected ? nullptr : garbage_budget);
      graph = WalkGarbage(t, garbage);
    }
    t.holders().OnCollection(collecting, std::move(graph));
    const Nanoseconds requested = requested_at;
    if (requested == 0 || platform::Now() < requested + kOverdue) return;
    if (const auto due = t.holders().schedule().Due()) TakeSnapshot(t, *due);
  });
}

void Start() {
  const bool armed = ArmCanary(AtCollection);
  state = State::kWatching;
  Observe([&](Tracker& t) {
    if (!armed) return GiveUp(t, "this interpreter's collector is not laid out as expected");
    garbage_budget = new tracker::Budget(10 * tracker::kMillisecond, 0.005);
    t.Note("cycles", true, "the garbage of every collection, and what was left at teardown");
    const bool off = t.context().options.snapshot_budget.IsOff();
    t.Note("holders", !off,
           off ? "no snapshots were taken (--snapshot-budget off)"
               : "snapshots of Python's objects and torch's");
  });
}

int PendingCall(void* /*unused*/) {
  if (py.PyErr_Occurred() == nullptr && state == State::kReady) Start();
  if (state == State::kWatching && IsRunning() && !IsCollecting() &&
      py.PyErr_Occurred() == nullptr) {
    if (CanaryMayBeFrozen()) RenewCanary();
    bool worth_watching = false;
    Observe([&](Tracker& t) {
      worth_watching = t.holders().schedule().IsWorthWatching();
      if (const auto due = t.holders().schedule().Due()) TakeSnapshot(t, *due);
    });
    if (worth_watching && !has_teardown_callback) RegisterAtExit();
  }
  requested_at = 0;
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
  if (requested_at != 0 || interpreter->this_thread_state() == nullptr ||
      py.PyInterpreterState_Main() == nullptr)
    return false;
  if (state == State::kWatching) {
    if (!IsRunning()) return false;
    if (!HasOneInterpreter()) {
      GiveUp(tracker, "the program started a subinterpreter");
      return false;
    }
    tracker::SnapshotSchedule& schedule = tracker.holders().schedule();
    const bool wanted = schedule.Due() || CanaryMayBeFrozen() ||
                        (!has_teardown_callback && schedule.IsWorthWatching());
    if (schedule.over_budget() && !tracker.context().options.snapshot_budget.IsOff()) {
      tracker.Note("snapshots", false, "some were skipped to keep pauses within --snapshot-budget");
    }
    if (!wanted) return false;
  }
  requested_at = platform::Now();
  return true;
}

void RequestCall() {
  const int saved_errno = errno;
  if (py.Py_AddPendingCall(PendingCall, nullptr) != 0) requested_at = 0;
  errno = saved_errno;
}

void BeforeSleep(const void* caller) {
  if (!IsInterpreter(caller) || !IsRunning() || TheInterpreter()->this_thread_state() == nullptr)
    return;
  bool wanted = false;
  Observe([&](Tracker& t) { wanted = t.holders().schedule().Wants(Moment::kRest); });
  if (!wanted) return;
  const int saved_errno = errno;
  const int held = py.PyGILState_Ensure();
  TakeSnapshotIfWanted(Moment::kRest);
  py.PyGILState_Release(held);
  errno = saved_errno;
}

void BeforeExit(const void* caller) {
  if (IsInterpreter(caller) && IsRunning() && py.PyGILState_Check() != 0)
    TakeSnapshotIfWanted(Moment::kTeardown);
}

}  // namespace whoholds::hooks::python
