#include "preload/environment.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "recording/options.h"

namespace whoholds::preload {

std::optional<std::string> TakeHandoff(char** environment) {
  constexpr std::string_view kPreload = "LD_PRELOAD=";
  const std::string prefix = std::string(recording::kHandoffVariable) + "=";
  char** handoff = nullptr;
  char** preload = nullptr;
  char** end = environment;
  for (; end != nullptr && *end != nullptr; ++end) {
    if (std::string_view(*end).starts_with(prefix)) handoff = end;
    if (std::string_view(*end).starts_with(kPreload)) preload = end;
  }
  if (handoff == nullptr) return std::nullopt;
  std::string value = std::exchange(*handoff, nullptr) + prefix.size();
  if (preload != nullptr) {
    // The shortened entry takes the end of the old one's bytes.
    char* const colon = std::strchr(*preload, ':');
    *preload = colon != nullptr ? colon + 1 - kPreload.size() : nullptr;
    if (colon != nullptr) kPreload.copy(*preload, kPreload.size());
  }
  std::fill(std::remove(environment, end, nullptr), end, nullptr);
  return value;
}

}  // namespace whoholds::preload
