// One process's tallies, as its recording has them.
#pragma once

#include <string>
#include <vector>

#include "analysis/run/run.h"
#include "recording/format/account_format.h"

namespace whoholds::analysis {

struct Share {
  Sort sort{};
  Memory memory{};
  Detail detail{};
  bool is_estimate = false;
  recording::StackId stack{};
  std::string path;  // Of a library or a file.
  uint64_t bytes = 0;
  uint64_t read_by_backward = 0;
};

struct Tallied {
  recording::TallyState state;
  std::vector<Share> shares;
};

bool HasTallies(const Recording& image);

// A recording without tallies still has its followed blocks.
Tallied TallyAtPeak(Run& run, const Recording& image);
// Empty if there is none.
Tallied LatestTally(const Recording& image);

// When the process's peak began.
MachineTime TimeOfPeak(const Recording& image);

// Oldest first.
std::vector<recording::SortSample> SortsOverTime(const Recording& image);

}  // namespace whoholds::analysis
