// What only the launcher knows about a run, kept beside the recordings so that `report` can
// write the same reports again.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "analysis/model.h"
#include "analysis/run/sources.h"
#include "recording/options/options.h"

namespace whoholds::cli {

struct RunRecord {
  std::vector<std::string> command;  // From CommandToShow.
  analysis::Exit exit;
  uint64_t min_finding = 0;
  bool minor = false;
  bool no_source = false;
  std::string my_code;
  bool attached = false;     // Nobody then waits for the program's end.
  std::string job;           // What its launcher calls the job, if this is one rank of it.
  std::string suppressions;  // The rules' text, since their file may change or go.
  std::string obstacle;      // Why the program could not be watched, if it could not.

  std::vector<analysis::ScriptCopy> scripts;  // Never stored: they are not masked.
};

// The command with its secrets masked. Its relative paths start in `directory`.
std::vector<std::string> CommandToShow(const std::vector<std::string>& command,
                                       const recording::Options& options,
                                       const std::filesystem::path& directory);

std::string EncodeRunRecord(const RunRecord& record);

// The first record stands for the whole job, except that any failure is the job's failure.
void MergeRunRecord(const RunRecord& next, std::optional<RunRecord>& merged);

// For a folder that ranks share, their records merged. NotFound for one that plain LD_PRELOAD made.
absl::StatusOr<RunRecord> ReadRunRecord(const std::filesystem::path& folder);

}  // namespace whoholds::cli
