// Keeps secrets out of the few texts of the program's that are recorded or shown. What is known to
// be harmless stays, and the rest is masked. docs/secrets.md states the rules.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace whoholds::recording {

// Whether a path names a file or a folder, as the program would see it.
using PathTest = std::function<bool(const std::string& path)>;

// Takes note of PATH, and of the values of the variables that are named like secrets, in place of
// any earlier ones. The environment ends in a null. Not thread-safe: the shim calls it under its
// lock, before any constructor has run.
void LearnSecrets(const char* const* environment);

// For --no-mask: every key and thread's name then counts as harmless.
void ShowAllKeys(bool show);
bool AreAllKeysShown();

bool IsHarmlessKey(std::string_view key);
bool IsHarmlessThreadName(std::string_view name);

// Puts "***" in place of all that is not known to be harmless. The count of words stays.
std::vector<std::string> MaskCommand(std::vector<std::string> command, const PathTest& exists);

}  // namespace whoholds::recording
