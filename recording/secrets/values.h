// Judges one value: a word of a command, or a string in a line of source.
#pragma once

#include <string>
#include <string_view>

#include "recording/secrets/secrets.h"

namespace whoholds::recording {

inline constexpr std::string_view kMask = "***";

// The value, a harmless start of it and kMask, or kMask. `name` is what it was given to, or "".
std::string MaskValue(std::string_view name, std::string_view value, const PathTest& exists);

bool IsExistingPath(std::string_view text, const PathTest& exists);
bool IsProgramOnPath(std::string_view word, const PathTest& exists);

// Masks the values that LearnSecrets took note of, whatever their shape.
std::string WithoutLearntSecrets(std::string text);

}  // namespace whoholds::recording
