// Keeps the source lines of a run in its folder, masked, so that later reports need no source file.
#pragma once

#include <filesystem>
#include <span>

#include "absl/status/status.h"
#include "analysis/run/sources.h"
#include "recording/reader.h"

namespace whoholds::cli {

// Adds those of the folder that holds these recordings. What is damaged is passed over.
void ReadKeptLines(const std::filesystem::path& folder,
                   std::span<const recording::Recording> recordings, analysis::QuotedLines& lines);

// Without lines, it removes the file.
absl::Status WriteKeptLines(const std::filesystem::path& folder,
                            const analysis::QuotedLines& lines);

}  // namespace whoholds::cli
