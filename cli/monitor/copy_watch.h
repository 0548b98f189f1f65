// Counts, from outside, the pages that forked workers copy of their parents' objects. A worker that
// only reads objects passes no hook, and is often ended by a signal.
#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "cli/monitor/tree_meter.h"

namespace whoholds::cli {

class CopyWatch {
 public:
  explicit CopyWatch(recording::Governor& governor) : governor_(governor) {}

  void Poll(std::map<Pid, Member>& living,
            absl::FunctionRef<std::filesystem::path(Pid)> recording_of);

 private:
  struct Child {
    int tries = 0;
    std::vector<std::vector<uint64_t>> samples;  // For each group.
    recording::CopiedSamples last{};
    MachineTime polled_at;
    uint64_t faults = 0;  // Its own and its parent's, then.
  };

  static void ReadSamples(const std::filesystem::path& path, Child& child);
  static void Count(Member& member, Child& child);

  recording::Governor& governor_;
  std::map<Pid, Child> children_;
};

}  // namespace whoholds::cli
