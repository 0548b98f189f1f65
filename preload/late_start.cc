#include "preload/late_start.h"

#include <atomic>
#include <cerrno>
#include <optional>

#include "hooks/cuda/cupti.h"
#include "hooks/cuda/driver.h"
#include "hooks/native/scan.h"
#include "hooks/native/small_heap.h"
#include "hooks/python/safe_points.h"
#include "platform/confinement.h"
#include "platform/exclusive.h"
#include "platform/imports.h"
#include "platform/memory.h"
#include "platform/private_heap.h"
#include "platform/regions.h"
#include "preload/adoption.h"
#include "preload/environment.h"
#include "preload/runtimes.h"
#include "recording/remote.h"
#include "tracker/session.h"

namespace whoholds::preload {
namespace {

using tracker::Observe;
using tracker::Tracker;

// Nobody waits for a change to finish: the thread that makes it may need the waiter's GIL.
enum class State : uint8_t { kIdle, kChanging, kWatching };

std::atomic<State> state{State::kIdle};
int64_t watching_process = 0;          // The process, of which this one may be a fork.
std::atomic<bool>* is_over = nullptr;  // Forked children see it too.

bool Enter(State from) { return state.compare_exchange_strong(from, State::kChanging); }

// Another build of the library, which has a tracker of its own.
bool IsAnotherShimInFront() {
  return !platform::ShimPrecedesLibc() &&
         platform::FindHostExport(recording::kRemoteSymbol) != nullptr;
}

int OpenSession(absl::FunctionRef<void(recording::Options&)> fill) {
  int error = ENOMEM;
  const platform::Outcome outcome = platform::RunExclusive([&](const platform::Entry&) {
    recording::Options options;
    fill(options);
    is_over = static_cast<std::atomic<bool>*>(platform::MapFamilyPage());
    if (is_over == nullptr) return;
    std::vector<std::string> command = platform::CommandLine();
    CompleteOutput(options, command);
    CompleteKey(options);
    tracker::Runtimes runtimes = AllRuntimes();
    runtimes.script = &FramesOrAdoption();
    LearnSecretVariables();
    error = tracker::StartSession(options, std::move(command), runtimes);
    if (error == 0 && options.native_holders) hooks::native::FollowSmallBlocks();
    tracker::StopSessionWhen(is_over);
  });
  return outcome == platform::Outcome::kSkipped ? EDEADLK : error;
}

void CloseSession() {
  hooks::cuda::LeaveRunningDriver();
  platform::RunExclusive([](const platform::Entry&) {
    hooks::native::StopFollowingSmallBlocks();
    tracker::EndSession();
    if (is_over != nullptr && watching_process == platform::ProcessId()) *is_over = true;
    if (is_over != nullptr) platform::UnmapFamilyPage(std::exchange(is_over, nullptr));
    platform::TrimPrivateHeap();
  });
  platform::RestoreImports();
}

void TakeInWhatExists() {
  Observe([](Tracker& t) { t.OnStartedLate(); });
  platform::ForEachModule([](const platform::Module& module) {
    if (platform::FindExport(module, recording::kRemoteSymbol) != nullptr) return;  // The shim.
    Observe([&](Tracker& t) { AllRuntimes().notice(t, module); });
  });
  const bool sees_heap = platform::CanRedirect("malloc") && platform::CanRedirect("free");
  if (hooks::cuda::NameGpusInUse()) hooks::cuda::FollowRunningDriver();
  Observe([](Tracker& t) { t.WhilePaused([&] { AdoptMappings(t); }); });
  // A block whose end would go unseen must not be taken in.
  const bool has_buffers = hooks::python::AtSafePoint([&](Tracker& t) {
                             if (sees_heap) t.WhilePaused([&] { AdoptPythonBuffers(t); });
                           }) == 0 &&
                           sees_heap;
  Observe([&](Tracker& t) {
    t.Note("the time before", false,
           std::string("watching began late: of what existed, only mapped files") +
               (has_buffers ? ", shared memory and Python's tensors, arrays and bytes"
                            : " and shared memory") +
               " were taken in, without stacks");
    if (!sees_heap) {
      t.Note("heap", false,
             "the program's malloc is its own, or is linked ahead of whoholds, so only mappings "
             "and tensors were followed");
    }
  });
}

}  // namespace

bool PrepareLate() { return platform::InitExclusive(); }

int StartLate(absl::FunctionRef<void(recording::Options&)> fill) {
  // A forked child is free again once its parent has stopped.
  if (watching_process != platform::ProcessId() && Enter(State::kWatching)) {
    const bool is_free = *is_over;
    if (is_free) CloseSession();
    state = is_free ? State::kIdle : State::kWatching;
  }
  if (tracker::IsWatching() || IsAnotherShimInFront() || !Enter(State::kIdle)) return EALREADY;
  const bool is_confined = !platform::VetFilters();
  if (is_confined || !PrepareLate()) {
    state = State::kIdle;
    return is_confined ? platform::kConfinedError : ENOMEM;
  }
  watching_process = platform::ProcessId();
  // First, so that no block is seen to come without being seen to go.
  platform::RedirectImports();
  const int error = OpenSession(fill);
  if (error == 0) {
    TakeInWhatExists();
  } else {
    CloseSession();
  }
  state = error == 0 ? State::kWatching : State::kIdle;
  return error;
}

int StartLate(recording::Options options) {
  return StartLate([&](recording::Options& out) { out = std::move(options); });
}

int StopLate() {
  if (!Enter(State::kWatching)) return EINVAL;
  bool wants_snapshot = false;
  Observe([&](Tracker& t) {
    const recording::Options& options = t.options();
    wants_snapshot = options.native_holders ||
                     (t.snapshots().IsWorthWatching() && !options.snapshot_budget.IsOff());
  });
  if (wants_snapshot) SnapshotNow();
  Observe([](Tracker& t) { t.OnEnd(recording::Ending::kStopped); });
  CloseSession();
  state = State::kIdle;
  return 0;
}

int SnapshotNow(bool whole_heap) {
  if (!tracker::IsWatching()) return EINVAL;
  const int error = hooks::python::SnapshotNow(whole_heap);
  return hooks::native::ScanNow(whole_heap) && error == ENOTSUP ? 0 : error;
}

}  // namespace whoholds::preload
