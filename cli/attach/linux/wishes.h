// Asks a watched process to bring its recording up to date.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "cli/attach/linux/target.h"

namespace whoholds::cli {

// The id that a shell gives for `whoholds run ... &` is the launcher's.
Target ProgramOf(const Target& target);

// Waits for it. Returns what the reader should know about the answer, if anything.
absl::StatusOr<std::string> AskForSnapshot(const Target& target);

// For a new account, which the process makes at its next large block or sample. It does not wait.
// Returns the nanoseconds that the last one took.
uint64_t WishForTally(const std::filesystem::path& recording);

}  // namespace whoholds::cli
