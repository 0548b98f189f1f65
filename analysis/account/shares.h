// One process's tallies, as its recording has them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/run/device_sites.h"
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
  std::optional<int> device{};        // A GPU, or pinned memory. Empty for the rest of the host's.
  std::optional<ProgramTime> seen{};  // When the snapshot was taken that shows this very instant.

  bool Covers(const HeldBlock& block) const;
};

bool HasTallies(const Recording& image);

// A recording without tallies still has its followed blocks.
Tallied TallyAtPeak(Run& run, const Recording& image);
// Empty if there is none.
Tallied LatestTally(const Recording& image);

// The tensors are of the sort kBlocks, and what libraries took from the driver is of kPool.
Tallied TallyOf(const DeviceMoment& moment);

// When the process's peak began.
MachineTime TimeOfPeak(const Recording& image);

// Oldest first.
std::vector<recording::SortSample> SortsOverTime(const Recording& image);

}  // namespace whoholds::analysis
