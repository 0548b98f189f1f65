// Keeps passwords and tokens out of the few texts of the program's that are recorded or shown.
// docs/faults.md states the rules.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace whoholds::recording {

// Takes note of the values of the variables that are named like secrets, in place of any earlier
// ones. The environment ends in a null. Not thread-safe: the shim calls it under its lock, before
// any constructor has run.
void LearnSecrets(const char* const* environment);

// Whether a key or a thread's name holds one of those values, a URL's password, or random letters.
bool HoldsSecret(std::string_view text);

// These put "***" in place of each secret.
std::vector<std::string> MaskCommand(std::vector<std::string> command);
std::string MaskSourceLine(std::string_view line);

}  // namespace whoholds::recording
