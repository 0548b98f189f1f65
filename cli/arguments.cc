#include "cli/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "cli/messages.h"

namespace whoholds::cli {
namespace {

using recording::OptionSpec;

std::string Flag(const OptionSpec& spec) { return absl::StrFormat("--%s", spec.name); }

void PrintHelp(const Syntax& syntax) {
  absl::PrintF("%s\n\nUsage: whoholds %s [OPTIONS] %s\n\n", syntax.purpose, syntax.verb,
               syntax.operands);
  for (const OptionSpec& spec : syntax.options) {
    const std::string letter = spec.letter != 0 ? absl::StrFormat("-%c,", spec.letter) : "";
    const std::string flags = absl::StrFormat("%-3s %s %s", letter, Flag(spec), spec.placeholder);
    absl::PrintF("  %-*s%s\n      %s", spec.variable.empty() ? 0 : 32, flags, spec.variable,
                 spec.help);
    if (!spec.fallback.empty()) absl::PrintF(" (default: %s)", spec.fallback);
    absl::PrintF("\n");
  }
}

absl::Status UsageError(const Syntax& syntax, const std::string& fault) {
  return absl::InvalidArgumentError(
      absl::StrFormat("%s; see whoholds %s --help", fault, syntax.verb));
}

void Declare(const OptionSpec& spec, CLI::App& app) {
  const std::string names =
      spec.letter != 0 ? absl::StrFormat("-%c,%s", spec.letter, Flag(spec)) : Flag(spec);
  if (spec.placeholder.empty()) {
    app.add_flag(names);
  } else {
    app.add_option(names)->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }
}

absl::Status Apply(const OptionSpec& spec, const CLI::App& app, std::span<const std::string> words,
                   Arguments& arguments) {
  std::string source = Flag(spec);
  std::string text;
  if (const CLI::Option* option = app.get_option(source); option->count() > 0) {
    text = option->results().back();
    // CLI11 takes whatever word follows as the value, even after "--output=$UNSET".
    if (text == "--" || !std::ranges::search(words, std::array{source + "=", text}).empty()) {
      return absl::InvalidArgumentError(source + " needs a value");
    }
  } else {
    source = spec.variable;
    const char* value = std::getenv(source.c_str());
    if (value == nullptr || *value == '\0') return absl::OkStatus();
    text = value;
  }
  arguments.given.insert(spec.name);
  if (spec.name == kPythonOption.name) {
    arguments.python = text;
    return absl::OkStatus();
  }
  if (spec.parse == nullptr) {
    arguments.values[spec.name] = text;
    return absl::OkStatus();
  }
  const std::string fault = spec.parse(text, arguments.options);
  return fault.empty() ? absl::OkStatus() : absl::InvalidArgumentError(source + ": " + fault);
}

// Operands are what CLI11 leaves over. Declared as a list, a word such as "[1,2]" would be split.
absl::Status TakeOperands(const Syntax& syntax, const CLI::App& app, Arguments& arguments) {
  bool options_ended = false;
  for (const std::string& word : app.remaining()) {
    if (!options_ended && word == "--") {
      options_ended = true;
    } else if (!options_ended && word.starts_with('-')) {
      return UsageError(syntax, "there is no option " + word);
    } else {
      arguments.operands.push_back(word);
      options_ended = options_ended || syntax.operands_end_options;
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Arguments> ParseArguments(const Syntax& syntax, std::span<const std::string> words) {
  CLI::App app;
  app.allow_extras()->prefix_command(syntax.operands_end_options);
  for (const OptionSpec& spec : syntax.options) Declare(spec, app);

  Arguments arguments;
  try {
    std::vector<std::string> reversed(words.rbegin(), words.rend());
    app.parse(reversed);
  } catch (const CLI::CallForHelp&) {
    PrintHelp(syntax);
    arguments.printed_help = true;
    return arguments;
  } catch (const CLI::ArgumentMismatch&) {
    return UsageError(syntax, words.back() + " needs a value");
  } catch (const CLI::ParseError& error) {
    return UsageError(syntax, error.what());
  }

  absl::Status status = TakeOperands(syntax, app, arguments);
  for (const OptionSpec& spec : syntax.options) {
    status.Update(Apply(spec, app, words, arguments));
  }
  if (!status.ok()) return status;
  ShowDetails(arguments.options.verbose);
  return arguments;
}

}  // namespace whoholds::cli
