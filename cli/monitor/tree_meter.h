// Follows the summed PSS of a process and its descendants, from outside.
//
// Asking for PSS (a sweep) is slow, so between sweeps it is carried forward by the RSS counters.
// What they cannot settle, such as a fault that may have copied a page, calls for the next sweep.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "cli/monitor/scratch_watch.h"
#include "cli/processes.h"
#include "cli/system.h"
#include "recording/effort/governor.h"
#include "recording/format/tree_format.h"

namespace whoholds::cli {

using recording::MachineTime;

class Series {
 public:
  explicit Series(size_t most) : samples_(most) {}

  void Add(const recording::TimelineSample& sample);
  std::span<const recording::TimelineSample> samples() const { return {samples_.data(), count_}; }

 private:
  std::vector<recording::TimelineSample> samples_;
  uint64_t count_ = 0;
  uint64_t interval_ = 10'000'000;
};

struct Member {
  recording::MemberRecord record;
  Series series{128};
  ProcessStat stat;
  Residency residency;
  Shares shares;  // Carried forward.
  bool swept = false;
  uint64_t scratch_high_water = 0;
};

class TreeMeter {
 public:
  TreeMeter(Pid root, recording::Governor& governor, ScratchWatch scratch)
      : root_(root), governor_(governor), scratch_(std::move(scratch)) {}

  // `is_orphan` is asked once about each new process whose parent is not in the tree.
  void Poll(absl::FunctionRef<bool(Pid)> is_orphan);
  // The root has been reaped, so its id may be another's.
  void LoseRoot();

  const Series& timeline() const { return timeline_; }
  uint64_t peak() const { return peak_; }
  MachineTime peak_time() const { return peak_time_; }
  uint64_t sweeps() const { return sweeps_; }
  // The processor time of the last poll, without its sweep.
  uint64_t poll_cost() const { return poll_cost_; }
  std::map<Pid, Member>& living() { return living_; }
  std::deque<Member>& ended() { return ended_; }

 private:
  // How one poll's counters differ from the last one's.
  struct Change {
    uint64_t doubt = 0;  // Bytes by which PSS may have moved unseen.
    uint64_t spike = 0;  // The tree's total at a process's new high between the two polls.
  };

  // Without the library's working memory. While that is in use, the last reading stands.
  std::optional<Residency> ReadProgram(Pid pid, Member& member) const;
  void Discover(absl::FunctionRef<bool(Pid)> is_orphan, Change& change);
  bool Admit(Pid pid, const ProcessStat& stat);
  void Update(Change& change);
  void Carry(Member& member, const ProcessStat& stat, const Residency& now,
             const recording::BytesByMemory& largest, Change& change) const;
  void End(Pid pid);
  bool HasNewcomer() const;
  bool WantsSweep(MachineTime now, bool calm) const;
  recording::Work WorkOfSweep() const;
  void Sweep();
  recording::BytesByMemory Total() const;
  void Record(MachineTime now, uint64_t spike, uint64_t shared_before);

  Pid root_;
  recording::Governor& governor_;
  ScratchWatch scratch_;
  std::map<Pid, Member> living_;
  std::deque<Member> ended_;
  std::vector<Pid> strangers_;  // Sorted.
  Series timeline_{512};
  uint64_t peak_ = 0;
  MachineTime peak_time_;
  MachineTime started_ = MonotonicNow();
  MachineTime polled_at_ = started_;
  uint64_t poll_cost_ = 0;

  uint64_t doubt_ = 0;
  uint64_t sweeps_ = 0;
  MachineTime swept_at_;
  uint64_t sweep_cost_ = 0;
};

}  // namespace whoholds::cli
