// Lets a verb take one of `run`'s options, in a sense of its own.
#pragma once

#include <algorithm>
#include <string_view>

#include "recording/options/options.h"

namespace whoholds::cli {

// Without its variable, which was set with `run` in mind.
inline recording::OptionSpec Borrow(std::string_view name, std::string_view placeholder,
                                    std::string_view fallback, std::string_view help) {
  recording::OptionSpec spec =
      *std::ranges::find(recording::OptionTable(), name, &recording::OptionSpec::name);
  spec.variable = "";
  spec.placeholder = placeholder;
  spec.fallback = fallback;
  spec.help = help;
  return spec;
}

// With its variable: whoever set that wants source lines nowhere.
inline recording::OptionSpec NoSourceOption() {
  return *std::ranges::find(recording::OptionTable(), "no-source", &recording::OptionSpec::name);
}

}  // namespace whoholds::cli
