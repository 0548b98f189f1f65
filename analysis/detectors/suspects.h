// What `retained` and `oversized_view` share: turning verdicts on the blocks of single snapshots
// into findings that hold over the run.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "analysis/run/graph.h"

namespace whoholds::analysis {

// One way of holding memory wrongly.
struct Shape {
  const char* kind;
  const char* detail;
  const char* evidence;
  const char* advice;
};

struct Suspect {
  const HeldBlock* block;
  const Shape* shape;
  uint64_t bytes;
  bool confirmed;
};

using Judge = absl::FunctionRef<std::vector<Suspect>(const Recording&, const Heap&)>;

// The blocks that are in a finding already, so that none counts twice.
using Claimed = std::set<std::pair<const Recording*, recording::BlockId>>;

std::vector<Finding> FindSuspects(Graph& graph, uint64_t min_finding, Judge judge,
                                  Claimed& claimed);

}  // namespace whoholds::analysis
