#include "hooks/native/scan.h"

#include <optional>

#include "hooks/native/garbage.h"
#include "hooks/native/paths.h"
#include "hooks/native/small_heap.h"
#include "hooks/python/interpreter.h"
#include "platform/memory.h"
#include "tracker/blocks/small_blocks.h"
#include "tracker/session.h"

namespace whoholds::hooks::native {
namespace {

using recording::Moment;
using tracker::SnapshotRequest;
using tracker::Tracker;
using tracker::small_blocks::AreFollowed;

uint32_t last_scan = 0;
thread_local bool scanning = false;

class NoPython final : public torch::PythonSide {
 public:
  Ref Unwrap(uint64_t /*word*/) override { return {}; }
  bool IsLiveObject(uint64_t /*word*/) override { return false; }
  std::vector<std::string> SavedNames(const std::string& /*node*/) override { return {}; }
};

// Python's own snapshots give far better paths, so there only the garbage is of interest.
bool WantsPaths() { return AreFollowed() && python::TheInterpreter() == nullptr; }

void NoteCoverage(Tracker& tracker, bool stopped, bool has_gaps) {
  if (WantsPaths()) tracker.Note("holders", true, "scans of native memory for pointers");
  tracker.Note("native holders", stopped && !has_gaps,
               !stopped ? "other threads could not be stopped, since the system forbids ptrace or "
                          "a debugger is at work, so leaks and cycles are only suspected"
               : has_gaps
                   ? "some memory could not be searched, so leaks and cycles are only suspected"
                   : "every malloc, and the pointers in globals, stacks and blocks");
}

tracker::HolderGraph Search(Tracker& tracker, const platform::ThreadState& caller, Moment moment,
                            tracker::Task& task) {
  task.UseScratch();
  const platform::StoppedThreads others;
  const bool is_moving = Moving::IsUnderWay();
  std::vector<platform::ThreadState> threads = {caller};
  std::ranges::copy(others.threads(), std::back_inserter(threads));
  // A forked child has the stacks of threads that it never had, and they hold what they held.
  const bool has_all_threads = others.complete() && !IsFork();
  tracker::HolderGraph paths;
  platform::ShareOwnDescriptors([&] {
    NoPython python;
    torch::NativeObjects tensors(tracker.blocks(), python);
    const PointerGraph graph(tracker.blocks(), threads, has_all_threads, task);
    task.MeasureScratch();
    paths.objects_visited = graph.nodes().size();
    // Any word that was not read may hold any block, so a part of a scan says nothing.
    if (task.was_cut_short()) return;
    Names names(graph, tensors);
    if (WantsPaths()) paths = DescribePaths(graph, names, tracker.blocks());
    task.Count({.names = paths.nodes().size()});
    NoteCoverage(tracker, others.complete(), graph.has_gaps());
    // Inside an allocation, the new block is nowhere yet.
    if (moment != Moment::kSleep && moment != Moment::kTeardown) return;
    RecordGarbage(graph, names, tracker,
                  {.id = ++last_scan,
                   .certain = others.complete() && !is_moving && !graph.has_gaps(),
                   .at_end = moment == Moment::kTeardown,
                   .time = tracker.Now()});
  });
  return paths;
}

void Scan(Tracker& tracker, const platform::ThreadState& caller, const SnapshotRequest& request) {
  if (!platform::CanReadMemory())
    return tracker.Note("native holders", false,
                        "the system forbids process_vm_readv or process_vm_writev");
  if (WantsPaths()) {
    // One scan covers the whole heap.
    std::optional<tracker::HolderGraph> paths;
    tracker.snapshots().Take(request, [&](bool /*whole_heap*/, tracker::Task& task) {
      if (!paths) return paths.emplace(Search(tracker, caller, request.moment, task));
      return *std::move(paths);
    });
  } else {
    tracker.snapshots().WalkAtAnyCost(
        [&](tracker::Task& task) { Search(tracker, caller, request.moment, task); });
  }
}

// `choose` is asked twice, since the caller's registers can be had only outside RunExclusive.
void ScanIf(absl::FunctionRef<std::optional<SnapshotRequest>(Tracker&)> choose,
            bool at_exit = false) {
  if (std::exchange(scanning, true)) return;
  bool wanted = false;
  tracker::Observe([&](Tracker& t) { wanted = choose(t).has_value(); });
  if (wanted) {
    const platform::ThreadState caller = platform::CallingThread(at_exit);
    tracker::Observe([&](Tracker& t) {
      if (const auto request = choose(t)) Scan(t, caller, *request);
    });
  }
  scanning = false;
}

}  // namespace

bool WantsScan(Tracker& tracker) { return WantsPaths() && !scanning && tracker.snapshots().Due(); }

void ScanIfDue() {
  if (WantsPaths()) ScanIf([](Tracker& t) { return t.snapshots().Due(); });
}

// The last chance to see the top of a growth that nothing else followed.
void BeforeFree() {
  if (!WantsPaths()) return;
  ScanIf([](Tracker& t) {
    return t.snapshots().WantsFollowUp() ? t.snapshots().WantedAt(Moment::kPlateau) : std::nullopt;
  });
}

void BeforeSleep() {
  if (!WantsPaths()) return;
  ScanIf([](Tracker& t) { return t.snapshots().WantedAt(Moment::kSleep); });
}

void ScanPaths() {
  if (WantsPaths()) ScanIf([](Tracker&) { return SnapshotRequest{Moment::kPlateau}; });
}

bool ScanNow(bool whole_heap) {
  if (AreFollowed())
    ScanIf([&](Tracker&) { return SnapshotRequest{Moment::kSleep, std::nullopt, whole_heap}; });
  return AreFollowed();
}

void ScanAtExit() {
  if (AreFollowed()) ScanIf([](Tracker&) { return SnapshotRequest{Moment::kTeardown}; }, true);
}

}  // namespace whoholds::hooks::native
