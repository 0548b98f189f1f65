// Takes the launcher's additions out of the environment before the program can see them.
#pragma once

#include <optional>
#include <string>

namespace whoholds::preload {

// Edits the array in place and returns the hand-off. Without one, the user preloaded the shim, and
// the environment stays as it is.
std::optional<std::string> TakeHandoff(char** environment);

}  // namespace whoholds::preload
