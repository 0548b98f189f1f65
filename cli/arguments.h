// Parses a verb's words and WHOHOLDS_* variables, as the option table describes them.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "recording/options/options.h"

namespace whoholds::cli {

struct Syntax {
  std::string verb;
  std::string operands;  // "DIR..."
  std::string purpose;
  std::vector<recording::OptionSpec> options;
  // Everything from the first operand on belongs to another program.
  bool operands_end_options = false;
};

struct Arguments {
  recording::Options options;
  std::set<std::string_view> given;  // The names of the options that a flag or a variable set.
  std::string python;                // Set by kPythonOption.
  std::map<std::string_view, std::string> values;  // Of the other options that have no `parse`.
  std::vector<std::string> operands;
  bool printed_help = false;
};

// `doctor`'s option, which is none of a run's.
inline constexpr recording::OptionSpec kPythonOption = {"python", 0,       "WHOHOLDS_PYTHON",
                                                        "PYTHON", "",      "The interpreter to try",
                                                        false,    nullptr, nullptr};

// A flag overrides its variable.
absl::StatusOr<Arguments> ParseArguments(const Syntax& syntax, std::span<const std::string> words);

}  // namespace whoholds::cli
