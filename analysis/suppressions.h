// Rules that silence known findings, read from lines of the form `kind:pattern`.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "analysis/model.h"

namespace whoholds::analysis {

struct Suppression {
  std::optional<Kind> kind;  // Empty for "*".
  // A glob for a site's file, file:line or function, or for a data file. A path also matches by
  // its last components.
  std::string pattern;
  std::string text{};  // As it was written.
};

// The error names the first bad line by its number.
absl::StatusOr<std::vector<Suppression>> ParseSuppressions(std::string_view text);

// The texts of those that match no finding, minor or not.
std::vector<std::string> UnmatchedRules(std::span<const Suppression> rules, const Report& report);

// Removes the findings that a rule matches, and returns how many.
size_t Suppress(std::span<const Suppression> rules, std::vector<Finding>& findings);

}  // namespace whoholds::analysis
