#include "platform/linux/smaps.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "platform/memory_limit.h"

namespace whoholds::platform {
namespace {

// No field before the path holds a slash.
MappingCounts::Backing BackingOf(std::string_view heading) {
  constexpr auto kSharedMemory =
      std::to_array<std::string_view>({"/dev/shm/", "/memfd:", "/dev/zero (", "/SYSV"});
  const std::string_view path = heading.substr(std::min(heading.find('/'), heading.size()));
  const bool is_shared = heading.substr(heading.find(' ') + 1, 4).ends_with('s');
  if (path.empty() ? is_shared : std::ranges::any_of(kSharedMemory, [&](std::string_view start) {
        return path.starts_with(start);
      })) {
    return MappingCounts::Backing::kSharedMemory;
  }
  return path.empty() ? MappingCounts::Backing::kNone : MappingCounts::Backing::kFile;
}

}  // namespace

std::vector<MappingCounts> ParseSmaps(std::string_view text) {
  std::vector<MappingCounts> mappings;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const char* const end = line.data() + line.size();
    Range range;
    const char* const dash = std::from_chars(line.data(), end, range.begin, 16).ptr;
    if (dash != end && *dash == '-') {
      std::from_chars(dash + 1, end, range.end, 16);
      mappings.push_back({.range = range, .backing = BackingOf(line)});
    } else if (!mappings.empty()) {
      const auto add = [&](std::string_view name, uint64_t& bytes) {
        if (line.starts_with(name)) bytes += NumberAfter(line, name).value_or(0) * kKiB;
      };
      add("Rss:", mappings.back().resident);
      add("Pss:", mappings.back().proportional);
      add("Anonymous:", mappings.back().anonymous);
      add("Private_Clean:", mappings.back().unshared);
      add("Private_Dirty:", mappings.back().unshared);
    }
  }
  return mappings;
}

}  // namespace whoholds::platform
