#include "preload/environment.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "platform/process.h"
#include "platform/system_text.h"
#include "recording/secrets/secrets.h"

namespace whoholds::preload {
namespace {

constexpr std::string_view kPreload = "LD_PRELOAD=";

std::string_view BaseName(std::string_view path) {
  return path.substr(path.find_last_of("/\\") + 1);
}

// In the form of `environ`.
std::vector<const char*> EntriesOf(const std::vector<std::string>& variables) {
  std::vector<const char*> entries(variables.size() + 1);
  std::ranges::transform(variables, entries.begin(), [](const auto& each) { return each.c_str(); });
  return entries;
}

}  // namespace

std::optional<std::string_view> TakeHandoff(char** environment) {
  const std::string_view name = recording::kHandoffVariable;
  char** handoff = nullptr;
  char** preload = nullptr;
  char** end = environment;
  for (; end != nullptr && *end != nullptr; ++end) {
    if (std::string_view(*end).starts_with(name) && (*end)[name.size()] == '=') handoff = end;
    if (std::string_view(*end).starts_with(kPreload)) preload = end;
  }
  if (handoff == nullptr) return std::nullopt;
  const std::string_view value = std::exchange(*handoff, nullptr) + name.size() + 1;
  if (preload != nullptr) {
    // The shortened entry takes the end of the old one's bytes.
    char* const colon = std::strchr(*preload, ':');
    *preload = colon != nullptr ? colon + 1 - kPreload.size() : nullptr;
    if (colon != nullptr) kPreload.copy(*preload, kPreload.size());
  }
  std::fill(std::remove(environment, end, nullptr), end, nullptr);
  return value;
}

bool IsListedInPreload(char** environment, std::string_view library) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    std::string_view list = *environment;
    if (!list.starts_with(kPreload)) continue;
    for (list.remove_prefix(kPreload.size()); !list.empty();) {
      const std::string_view entry = list.substr(0, list.find_first_of(": "));
      if (BaseName(entry) == BaseName(library)) return true;
      list.remove_prefix(std::min(entry.size() + 1, list.size()));
    }
  }
  return false;
}

std::string ApplyVariables(recording::Options& options) {
  return recording::ApplyEnvironment(EntriesOf(platform::Variables()).data(), options);
}

void LearnSecretVariables() { recording::LearnSecrets(EntriesOf(platform::Variables()).data()); }

void CompleteKey(recording::Options& options) {
  const recording::HashKey seed = platform::RandomSeed();
  if (options.hash_key != recording::HashKey{} || seed == recording::HashKey{}) return;
  // The seed also guards the program's stack, and a key cannot be traced back to it.
  std::string label = std::to_string(platform::Now());
  for (uint64_t& word : options.hash_key) word = recording::KeyedHash(seed, label += '+');
}

void CompleteOutput(recording::Options& options, const std::vector<std::string>& command) {
  if (options.output.empty()) {
    const std::string program(command.empty() ? "" : BaseName(command[0]).substr(0, 200));
    options.output = "whoholds-" + program + "-" + std::to_string(platform::ProcessId());
  }
  options.output = platform::AbsolutePath(options.output);
}

}  // namespace whoholds::preload
