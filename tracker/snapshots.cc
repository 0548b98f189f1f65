#include "tracker/snapshots.h"

#include "tracker/core.h"

namespace whoholds::tracker {

bool Snapshots::IsWorthWatching() const {
  return core_.logs->holders.schedule().IsWorthWatching() ||
         core_.logs->job.groups().small_bytes() >= core_.context.options.min_finding;
}

std::optional<SnapshotRequest> Snapshots::Due() { return core_.logs->holders.schedule().Due(); }

std::optional<SnapshotRequest> Snapshots::WantedAt(recording::Moment moment) {
  return core_.logs->holders.schedule().WantedAt(moment);
}

bool Snapshots::WantsFollowUp() const { return core_.logs->holders.schedule().WantsFollowUp(); }

void Snapshots::Take(const SnapshotRequest& request, WalkObjects walk) {
  core_.logs->holders.TakeSnapshot(request, walk);
}

void Snapshots::WalkAtAnyCost(absl::FunctionRef<void(Task&)> walk) {
  Task task(core_.context);
  walk(task);
}

void Snapshots::OnCollection(const int* collecting,
                             absl::FunctionRef<std::optional<HolderGraph>(Task&)> walk) {
  HolderLog& holders = core_.logs->holders;
  const Job job = holders.ExpectsLargeGarbage() ? Job::kGarbage : Job::kUnlikelyGarbage;
  std::optional<HolderGraph> garbage;
  if (core_.context.governor.Allows(job)) {
    Task task(core_.context, job);
    garbage = walk(task);
    if (garbage) garbage->cut_short = task.was_cut_short();
  }
  holders.OnCollection(collecting, std::move(garbage));
}

void Snapshots::ForgetCollection() { core_.logs->holders.OnCollection(nullptr, std::nullopt); }

void Snapshots::BeforeFork(FindGroups find) {
  core_.logs->account.BeforeWaiting();
  core_.logs->job.groups().BeforeFork(core_.CaptureStack(), find);
}

bool Snapshots::WantsGroups() const { return core_.logs->job.groups().WantsCount(); }

bool Snapshots::CountGroups(FindGroups find) { return core_.logs->job.groups().CountGrowth(find); }

void Snapshots::SampleTypes(NameTypeAt name_at) { RecordObjectTypes(core_, name_at); }

bool Snapshots::WasCountLate() const { return core_.logs->job.groups().WasCountLate(); }

void Snapshots::AskForCount() { core_.logs->job.groups().AskForFollowUp(); }

bool Snapshots::WantsLine() const { return core_.logs->account.WantsLine(); }

void Snapshots::TakeLine() {
  if (WantsLine()) core_.CaptureStack(StackTable::Use::kHint);
}

bool Snapshots::HasNewCells() const { return !core_.stacks.new_cells().empty(); }

std::vector<std::string> Snapshots::TakeNewCells() {
  return std::exchange(core_.stacks.new_cells(), {});
}

}  // namespace whoholds::tracker
