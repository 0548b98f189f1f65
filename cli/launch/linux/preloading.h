// What the launcher needs to start a program with the library preloaded.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "recording/options/options.h"

namespace whoholds::cli {

// Adds what the shim looks for and takes out again; see recording::kHandoffVariable.
void AddShim(const std::string& preloadable_path, const recording::Options& options,
             std::vector<std::string>& environment);

// The path of a copy of the library that any user can load, or "" if none can be made.
std::string CopyForAllUsers(const std::filesystem::path& library);

// The interpreter on a script's "#!" line, or "".
std::string InterpreterOf(const std::string& path);

}  // namespace whoholds::cli
