// Finds the program to watch, and tells from its file whether a library can be loaded into it.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace whoholds::cli {

// Searches PATH as a shell does. NotFound if there is no such program; any other error means that
// it cannot be run.
absl::StatusOr<std::string> FindProgram(const std::string& name);

// Why loading it would not work or would do harm, or "" if nothing is known to stand in the way.
std::string FindObstacle(const std::string& path);

}  // namespace whoholds::cli
