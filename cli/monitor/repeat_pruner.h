// Lets the output folder level off when a job starts new workers for every epoch. It analyses the
// run, and deletes the recordings of ended processes without which the report is much the same.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"

namespace whoholds::cli {

// `must_keep` is true of a process that still runs, or whose ending matters. Returns the processes
// whose recordings went.
std::vector<int64_t> PruneRepeats(const std::filesystem::path& folder, const std::string& host,
                                  absl::FunctionRef<bool(int64_t pid)> must_keep);

}  // namespace whoholds::cli
