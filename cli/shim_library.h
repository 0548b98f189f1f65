// Finds libwhoholds.so, and builds the environment that preloads it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "recording/options.h"

namespace whoholds::cli {

// In ../lib from the command, or beside it.
absl::StatusOr<std::filesystem::path> FindShim();

// The library's path, or that of a link to it if LD_PRELOAD cannot carry the path itself.
absl::StatusOr<std::string> PreloadablePath(const std::filesystem::path& library);

// Adds what the shim looks for and takes out again; see recording::kHandoffVariable.
void AddShim(const std::string& preloadable_path, const recording::Options& options,
             std::vector<std::string>& environment);

}  // namespace whoholds::cli
