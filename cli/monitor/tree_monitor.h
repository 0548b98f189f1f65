// The launcher's watch over the process tree. It keeps what it has seen in the output folder as it
// goes, so that `report` works on a run in progress and after the launcher is killed.
#pragma once

#include <chrono>
#include <deque>
#include <filesystem>
#include <string>

#include "analysis/model.h"
#include "cli/monitor/copy_watch.h"
#include "cli/monitor/tree_meter.h"
#include "cli/monitor/unwatched_watch.h"
#include "recording/format/tree_format.h"

namespace whoholds::cli {

class TreeMonitor {
 public:
  TreeMonitor(std::filesystem::path folder, Pid program, recording::PauseBudget budget);

  // Returns how long to wait before the next poll, so that polling takes a small share of a core.
  std::chrono::nanoseconds Poll();
  // Waits a moment for the processes that outlive the program, and longer if a gate depends on it.
  void Finish(const analysis::Exit& exit, bool has_gate);

 private:
  std::filesystem::path RecordingOf(Pid pid) const;
  void PollMembers();
  void AwaitRemaining(bool has_gate);
  void Prune();
  void ReadLimit();
  // Deals with the members that have ended since the last call.
  void Bury(bool may_be_killed);
  void Save();

  std::filesystem::path folder_;
  std::string host_;
  Pid program_;
  std::deque<recording::EffortRecord> effort_;
  recording::Governor governor_;
  TreeMeter meter_{program_, governor_, {folder_, host_}};
  CopyWatch copies_{governor_};
  UnwatchedWatch unwatched_{folder_, host_};
  recording::TreeRecord tree_;
  uint64_t kills_seen_;
  uint64_t kills_a_while_ago_ = 0;
  size_t buried_ = 0;
  uint64_t least_room_ = UINT64_MAX;
  MachineTime next_limit_reading_;
  uint64_t peak_at_limit_reading_ = 0;
  MachineTime next_pruning_;
  bool pruning_ = false;
  MachineTime saved_at_;
  uint64_t saved_peak_ = 0;
  uint64_t save_cost_ = 0;
};

}  // namespace whoholds::cli
