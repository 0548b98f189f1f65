// Turns verdicts on the blocks of single snapshots into findings that hold over the run.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "analysis/detect.h"

namespace whoholds::analysis {

// A block that one snapshot shows to be held wrongly.
struct Suspect {
  const HeldBlock* block;
  Cause cause;
  uint64_t bytes;
  bool confirmed;
  ProgramTime since{};  // The first snapshot that showed it. FindSuspects sets it.
};

using Judge = absl::FunctionRef<std::vector<Suspect>(const Recording&, const Heap&)>;

// Leaves out claimed blocks, and claims those of its findings.
std::vector<Finding> FindSuspects(Inquiry& inquiry, Judge judge);

}  // namespace whoholds::analysis
