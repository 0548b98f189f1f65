// Finds libwhoholds.so or whoholds.dll.
#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace whoholds::cli {

// Beside the command, or on Linux first in ../lib from it.
absl::StatusOr<std::filesystem::path> FindShim();

// The library's path, or that of a link to it if LD_PRELOAD cannot carry the path itself.
absl::StatusOr<std::string> LoadablePath(const std::filesystem::path& library);

}  // namespace whoholds::cli
