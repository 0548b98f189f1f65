// How a hook that can read a runtime's objects works with the tracker. The hook knows when objects
// are safe to read, and how. The tracker says whether it is worth doing, and keeps the result.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tracker/account/object_types.h"
#include "tracker/effort/task.h"
#include "tracker/holders/holder_graph.h"
#include "tracker/holders/snapshot_request.h"
#include "tracker/job/object_group.h"

namespace whoholds::tracker {

struct Core;

class Snapshots {
 public:
  explicit Snapshots(Core& core) : core_(core) {}

  // Whether enough is alive for a finding.
  bool IsWorthWatching() const;
  // The snapshot that is due whenever objects can next be read.
  std::optional<SnapshotRequest> Due();
  // The one that is worth taking at a moment that has come by itself.
  std::optional<SnapshotRequest> WantedAt(recording::Moment moment);
  // The last snapshot was of a new high, before the program could put the new block anywhere.
  bool WantsFollowUp() const;

  // Calls `walk` for the user's objects, and again for the whole heap if that leaves questions.
  void Take(const SnapshotRequest& request, WalkObjects walk);
  // Runs a walk that the user asked for, and that makes no snapshot.
  void WalkAtAnyCost(absl::FunctionRef<void(Task&)> walk);

  // Until `*collecting` turns zero, what this thread frees was held by garbage alone. `walk` is
  // called if the garbage is worth reading, and counts the objects that it passes over.
  void OnCollection(const int* collecting,
                    absl::FunctionRef<std::optional<HolderGraph>(Task&)> walk);
  void ForgetCollection();

  // Small objects are counted before an interpreter's fork, and when memory grows outside blocks.
  void BeforeFork(FindGroups find);
  bool WantsGroups() const;
  // If most objects were in no group, it returns true, and their types are wanted.
  bool CountGroups(FindGroups find);
  void SampleTypes(NameTypeAt name_at);
  // The last count was just after a native call that built many objects, before they could be
  // stored.
  bool WasCountLate() const;
  void AskForCount();

  // A pool has grown, and is to be charged to the line that runs.
  bool WantsLine() const;
  void TakeLine();

  // Stacks have passed through files that may be a notebook's cells.
  bool HasNewCells() const;
  std::vector<std::string> TakeNewCells();

 private:
  Core& core_;
};

}  // namespace whoholds::tracker
