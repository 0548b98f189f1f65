// Sizes, options, their variables and the hand-off: whatever is accepted reads back the same.

#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "recording/format/rank.h"
#include "recording/options/options.h"
#include "tests/fuzz/fuzz.h"

namespace whoholds::fuzz {
namespace {

void RequireToSurviveHandoff(const recording::Options& sent) {
  recording::Options received;
  Require(recording::DecodeHandoff(EncodeHandoff(sent), received));
  Require(EncodeHandoff(received) == EncodeHandoff(sent));
}

}  // namespace

void Try(std::string_view input) {
  std::string error;
  const auto size = recording::ParseSize(input, error);
  Require(size.has_value() == error.empty());
  if (size) Require(recording::ParseSize(std::to_string(*size), error) == size);

  for (const recording::OptionSpec& spec : recording::OptionTable()) {
    recording::Options options;
    if (!spec.parse(input, options).empty()) {
      Require(spec.print(options) == spec.print({}));
      continue;
    }
    recording::Options again;
    Require(spec.parse(spec.print(options), again).empty());
    Require(spec.print(again) == spec.print(options));
  }

  if (recording::Options options; DecodeHandoff(input, options)) RequireToSurviveHandoff(options);

  const std::vector<std::string> variables = absl::StrSplit(std::string(input), '\n');
  std::vector<const char*> environment(variables.size() + 1);
  for (size_t i = 0; i < variables.size(); ++i) environment[i] = variables[i].c_str();
  recording::Options options;
  recording::ApplyEnvironment(environment.data(), options);
  RequireToSurviveHandoff(options);
  recording::FindRank([&](std::string_view /*name*/) { return input; });
}

}  // namespace whoholds::fuzz
