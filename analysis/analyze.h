// The way into analysis: recordings in, conclusions out.
#pragma once

#include <cstdint>
#include <span>

#include "analysis/model.h"
#include "recording/reader.h"

namespace whoholds::analysis {

class Graph;

// Leaves out findings below `min_finding` bytes. `command` is that of the first process; `exit` is
// left empty, since only the launcher sees it. No recordings give an empty report.
Report Analyze(std::span<const recording::Recording> recordings, uint64_t min_finding);
// The same, for a caller that has more to ask of the graph.
Report Analyze(Graph& graph, uint64_t min_finding);

// Only the findings and the coverage, which is quick if there are no findings.
Report AnalyzeFindings(Graph& graph, uint64_t min_finding);

// Only the cycles that collections have freed, for a program that still runs.
std::vector<Finding> AnalyzeCollections(std::span<const recording::Recording> recordings,
                                        uint64_t min_finding);

}  // namespace whoholds::analysis
