// What the process's surroundings ask of the shim. The launcher's additions are taken out of the
// environment before the program can see them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recording/options/options.h"

namespace whoholds::preload {

// Edits the array in place and returns the hand-off. Without one, the user preloaded the shim, and
// the environment stays as it is. It uses no heap.
std::optional<std::string_view> TakeHandoff(char** environment);

// Whether LD_PRELOAD lists a library with the same file name.
bool IsListedInPreload(char** environment, std::string_view library);

// recording::ApplyEnvironment and recording::LearnSecrets, with the variables as they are now.
std::string ApplyVariables(recording::Options& options);
void LearnSecretVariables();

// Makes a key for the hashes of buffers, unless a launcher has.
void CompleteKey(recording::Options& options);

// Names the output folder if the user has not, and makes its path absolute.
void CompleteOutput(recording::Options& options, const std::vector<std::string>& command);

}  // namespace whoholds::preload
