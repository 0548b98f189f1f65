// How close the process is to a limit at which the kernel kills: a cgroup's, or the machine's.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "platform/range.h"

namespace whoholds::platform {

// The first number after `name` in one of the kernel's tables.
inline std::optional<uint64_t> NumberAfter(std::string_view text, std::string_view name) {
  const size_t field = text.find(name);
  if (field == std::string_view::npos) return std::nullopt;
  const size_t digits = text.find_first_not_of(" \t", field + name.size());
  uint64_t number = 0;
  if (digits == std::string_view::npos ||
      std::from_chars(text.data() + digits, text.data() + text.size(), number).ec != std::errc()) {
    return std::nullopt;
  }
  return number;
}

struct MemoryLimit {
  uint64_t limit = 0;  // Zero if the system would not say.
  uint64_t used = 0;   // Without the files' pages that the kernel would take back first.
  bool is_cgroup = false;

  uint64_t Room() const { return SaturatingSub(limit, used); }
};

class MemoryLimits {
 public:
  // Gives a small file's text, or "". The shim and the command each read in their own way.
  using Read = absl::FunctionRef<std::string(const std::string& path)>;

  explicit MemoryLimits(Read read) {
    const std::string table = "\n" + read("/proc/self/cgroup");
    const size_t old_line = table.find(":memory:");
    const size_t line = old_line != std::string::npos ? old_line : table.find("\n0::");
    if (line == std::string::npos) return;
    old_ = old_line != std::string::npos;
    const size_t start = table.find('/', line);
    if (start == std::string::npos) return;
    const std::string root = old_ ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup";
    // In a container the root may be the group itself, and the folders below it missing.
    std::string folder = root + table.substr(start, table.find('\n', start) - start);
    if (folder.ends_with('/')) folder.pop_back();
    for (; folder.size() >= root.size(); folder.resize(folder.rfind('/'))) {
      const std::string limit = read(folder + LimitFile());
      if (!limit.empty() && own_.empty()) own_ = folder;
      if (NumberAfter(limit, "").value_or(kNoLimit) < kNoLimit) limited_.push_back(folder);
    }
  }

  // The one with the least room.
  MemoryLimit Tightest(Read read) const {
    const std::string machine = read("/proc/meminfo");
    const uint64_t total = NumberAfter(machine, "MemTotal:").value_or(0) * kKiB;
    const uint64_t room = NumberAfter(machine, "MemAvailable:").value_or(total / kKiB) * kKiB;
    MemoryLimit tightest{.limit = total, .used = SaturatingSub(total, room)};
    for (const std::string& folder : limited_) {
      const auto limit = NumberAfter(read(folder + LimitFile()), "");
      const auto charged =
          NumberAfter(read(folder + (old_ ? "/memory.usage_in_bytes" : "/memory.current")), "");
      if (!limit || !charged) continue;
      const std::string stat = "\n" + read(folder + "/memory.stat");
      const std::string prefix = old_ ? "\ntotal_" : "\n";
      const uint64_t cache = NumberAfter(stat, prefix + "active_file ").value_or(0) +
                             NumberAfter(stat, prefix + "inactive_file ").value_or(0);
      const MemoryLimit group{*limit, SaturatingSub(*charged, cache), true};
      if (tightest.limit == 0 || group.Room() < tightest.Room()) tightest = group;
    }
    return tightest;
  }

  // How many processes the OOM killer has ended in this cgroup, or else on the machine.
  uint64_t Kills(Read read) const {
    const auto in_group =
        own_.empty() ? std::nullopt
                     : NumberAfter(read(own_ + (old_ ? "/memory.oom_control" : "/memory.events")),
                                   "\noom_kill ");
    return in_group ? *in_group : NumberAfter(read("/proc/vmstat"), "\noom_kill ").value_or(0);
  }

 private:
  static constexpr uint64_t kNoLimit = uint64_t{1} << 60;

  const char* LimitFile() const { return old_ ? "/memory.limit_in_bytes" : "/memory.max"; }

  bool old_ = false;  // Version 1 of cgroups.
  std::string own_;
  std::vector<std::string> limited_;
};

}  // namespace whoholds::platform
