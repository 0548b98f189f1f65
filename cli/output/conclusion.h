// The half that `run` and `report` share: recordings in; reports, summary and verdict out.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "analysis/analyze.h"
#include "analysis/run/sources.h"
#include "cli/output/run_record.h"
#include "recording/options/options.h"
#include "recording/reader.h"

namespace whoholds::cli {

struct Evidence {
  std::vector<recording::Recording> recordings;
  std::vector<analysis::Coverage> gaps;  // What could not be read.
  analysis::QuotedLines lines;
  bool options_are_lost = false;
};

// Gives a recording that was just read the names that reports use.
void Prepare(recording::Recording& image);

// Adds a folder's recordings. Fails only if the folder cannot be listed.
absl::Status Gather(const std::filesystem::path& folder, Evidence& evidence);

// The text of a suppressions file, once it is known to parse.
absl::StatusOr<std::string> ReadSuppressions(const std::filesystem::path& path);

// Call it before `recorded` is asked anything.
void ApplyChoices(analysis::Run& recorded, const Evidence& evidence, const RunRecord& run);

// `recorded` is that of the evidence's recordings. Nothing is suppressed yet.
analysis::Report BuildReport(analysis::Run& recorded, const Evidence& evidence,
                             const RunRecord& run);

// Writes the reports into `options.output` and prints the summary. Returns what
// ApplyGates does, or kExitFailure after logging why.
int Conclude(const Evidence& evidence, const RunRecord& run, const recording::Options& options,
             bool as_markdown = false);

}  // namespace whoholds::cli
