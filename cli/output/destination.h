// Where a verb that makes one file puts it.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace whoholds::cli {

inline constexpr std::string_view kStandardOutput = "-";

// Refuses what would lose something: an existing file without `force`, and anything but a file.
absl::Status CheckDestination(const std::string& path, bool force);

absl::Status WriteDestination(const std::string& path, std::string_view content);

}  // namespace whoholds::cli
