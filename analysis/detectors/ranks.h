// Judges each rank by itself, and then reports a finding once, with its ranks.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "analysis/run/graph.h"

namespace whoholds::analysis {

// Calls `find` with the graph narrowed to each rank and host in turn, and adds the findings that
// lie between processes. Largest first.
std::vector<Finding> FindInEachRank(Graph& graph, uint64_t min_finding,
                                    absl::FunctionRef<std::vector<Finding>()> find);

// From the report's labelled processes and its findings.
std::vector<RankPeak> CompareRanks(const Report& report, uint64_t min_finding);

}  // namespace whoholds::analysis
