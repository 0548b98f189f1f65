// The way into analysis: recordings in, conclusions out.
#pragma once

#include <cstdint>
#include <span>

#include "analysis/model.h"
#include "recording/reader.h"

namespace whoholds::analysis {

class Run;

// Leaves out findings below `min_finding` bytes. `command` is that of the first process; `exit` is
// left empty, since only the launcher sees it. No recordings give an empty report.
Report Analyze(std::span<const recording::Recording> recordings, uint64_t min_finding);
// The same, for a caller that has more to ask of the run.
Report Analyze(Run& run, uint64_t min_finding);

// The same findings and the coverage, without the tables, which take longer.
Report AnalyzeFindings(Run& run, uint64_t min_finding);

// Only the cycles that collections have freed, for a program that still runs.
std::vector<Finding> AnalyzeCollections(std::span<const recording::Recording> recordings,
                                        uint64_t min_finding);

// Only what outlived its scope, at the check that the program began at that time.
std::vector<Finding> AnalyzeCheck(Run& run, recording::ProgramTime check);

}  // namespace whoholds::analysis
