// The paths in a recording, which may be another system's.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "recording/reader.h"

namespace whoholds::analysis {

// Empty for bytes that can name no file here.
inline std::filesystem::path PathOf(const std::string& text) {
  try {
    return text;
  } catch (const std::system_error&) {
    return {};
  }
}

inline std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// In a recording from Windows, makes Python's paths like the others: absolute, with forward
// slashes.
void TidyWindowsPaths(recording::Recording& recording);

}  // namespace whoholds::analysis
