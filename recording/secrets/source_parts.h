// Finds the strings and comments of a source file.
#pragma once

#include <string_view>
#include <vector>

#include "recording/secrets/source_text.h"

namespace whoholds::recording {

// One for each character.
std::vector<SourceText::Part> FindParts(std::string_view text, Language language);

}  // namespace whoholds::recording
