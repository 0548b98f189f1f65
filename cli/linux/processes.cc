#include "cli/processes.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "cli/files.h"
#include "cli/system.h"
#include "platform/linux/smaps.h"
#include "platform/memory_limit.h"
#include "platform/process.h"

namespace whoholds::cli {
namespace {

std::string ReadKernelFile(const std::string& path) { return ReadFile(path, kMiB).value_or(""); }

const platform::MemoryLimits& Limits() {
  static const platform::MemoryLimits kLimits(ReadKernelFile);
  return kLimits;
}

std::string ReadEntry(pid_t pid, const char* name) {
  return ReadKernelFile(absl::StrCat("/proc/", pid, "/", name));
}

uint64_t BytesAfter(const std::string& text, std::string_view name) {
  return platform::NumberAfter(text, name).value_or(0) * kKiB;
}

// Not so gVisor, which also gives each process the whole of a shared page as its share, and has no
// flag for a fork.
bool CountsByKind() {
  static const bool kHasField =
      platform::NumberAfter(ReadKernelFile("/proc/self/status"), "\nRssAnon:").has_value();
  return kHasField;
}

// An exec changes the addresses in this table.
bool HasSameImage(pid_t first, pid_t second) {
  const std::string table = ReadEntry(first, "auxv");
  return !table.empty() && table == ReadEntry(second, "auxv");
}

// For Linux before 5.3, which does not add them up by kind.
std::optional<Shares> AddUpMappings(pid_t pid) {
  using Backing = platform::MappingCounts::Backing;
  const auto mappings =
      platform::ParseSmaps(ReadFile(absl::StrCat("/proc/", pid, "/smaps"), 64 * kMiB).value_or(""));
  if (mappings.empty()) return std::nullopt;
  uint64_t anonymous = 0;
  uint64_t file = 0;
  uint64_t shared = 0;
  uint64_t unshared = 0;
  for (const platform::MappingCounts& mapping : mappings) {
    const uint64_t own = std::min(mapping.anonymous, mapping.proportional);
    anonymous += own;
    (mapping.backing == Backing::kSharedMemory ? shared : file) += mapping.proportional - own;
    unshared += mapping.unshared;
  }
  return Shares{.pss = {anonymous, file, shared}, .uss = unshared};
}

std::vector<pid_t> ReadAllIds() {
  std::vector<pid_t> pids;
  DIR* folder = opendir("/proc");
  if (folder == nullptr) return pids;
  while (const dirent* entry = readdir(folder)) {
    if (pid_t pid = 0; absl::SimpleAtoi(entry->d_name, &pid)) pids.push_back(pid);
  }
  closedir(folder);
  std::ranges::sort(pids);
  return pids;
}

// The id that the kernel gave out last, to a process or a thread. Zero if it does not say.
pid_t NewestId() {
  // Some containers lay a file of their own over the kernel's.
  static const bool is_kernels = [] {
    struct statfs system{};
    return statfs("/proc/loadavg", &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
  }();
  if (!is_kernels) return 0;
  const std::string text = ReadKernelFile("/proc/loadavg");
  pid_t id = 0;
  return absl::SimpleAtoi(text.substr(text.rfind(' ') + 1), &id) ? id : 0;
}

// And not a further thread of one. Signal zero is only a question.
bool IsProcess(pid_t id) { return syscall(SYS_tgkill, id, id, 0) == 0 || errno != ESRCH; }

// Listing /proc takes longer than all the rest of a poll. Ids are given out in order, so in between
// it is enough to try the new ones.
class IdList {
 public:
  const std::vector<pid_t>& Update() {
    constexpr pid_t kMostTried = 32;
    // A process gets its id a moment before it can be seen, so each is tried twice.
    const pid_t tried = std::exchange(second_newest_, newest_);
    newest_ = NewestId();
    if (tried == 0 || newest_ < tried || newest_ > tried + kMostTried ||
        MonotonicNow() >= listed_at_ + platform::kSecond) {
      listed_at_ = MonotonicNow();
      return ids_ = ReadAllIds();
    }
    for (pid_t id = tried + 1; id <= newest_; ++id) {
      const auto at = std::ranges::lower_bound(ids_, id);
      if ((at == ids_.end() || *at != id) && IsProcess(id)) ids_.insert(at, id);
    }
    return ids_;
  }

 private:
  std::vector<pid_t> ids_;
  pid_t newest_ = 0;
  pid_t second_newest_ = 0;
  recording::MachineTime listed_at_;
};

}  // namespace

std::vector<pid_t> ListProcessIds() {
  static IdList list;
  return list.Update();
}

std::optional<ProcessStat> ReadStat(pid_t pid) {
  constexpr uint64_t kExiting = 0x4;
  constexpr uint64_t kForkedWithoutExec = 0x40;
  const std::string text = ReadEntry(pid, "stat");
  const size_t open = text.find('(');
  const size_t close = text.rfind(") ");  // The name may hold anything.
  if (open == std::string::npos || close == std::string::npos || close < open) return std::nullopt;
  const std::vector<std::string> fields = absl::StrSplit(text.substr(close + 2), ' ');
  // As proc(5) numbers them.
  const auto field = [&](size_t number) {
    uint64_t value = 0;
    return number - 3 < fields.size() && absl::SimpleAtoi(fields[number - 3], &value) ? value : 0;
  };
  const auto parent = static_cast<pid_t>(field(4));
  return ProcessStat{
      .name = text.substr(open + 1, close - open - 1),
      .parent = parent,
      .forked = CountsByKind() ? (field(9) & kForkedWithoutExec) != 0 : HasSameImage(pid, parent),
      .ending = (field(9) & kExiting) != 0,
      .faults = field(10),
      .birth = field(22)};
}

std::optional<Residency> ReadResidency(pid_t pid) {
  const std::string text = ReadEntry(pid, "status");
  const uint64_t total = BytesAfter(text, "\nVmRSS:");
  if (!platform::NumberAfter(text, "\nRssAnon:")) {
    if (total == 0) return std::nullopt;
    // No more than the private, writable mappings can be private.
    const uint64_t own = std::min(total, BytesAfter(text, "\nVmData:"));
    return Residency{.rss = {own, total - own}, .high_water = BytesAfter(text, "\nVmHWM:")};
  }
  return Residency{.rss = {BytesAfter(text, "\nRssAnon:"), BytesAfter(text, "\nRssFile:"),
                           BytesAfter(text, "\nRssShmem:")},
                   .high_water = BytesAfter(text, "\nVmHWM:")};
}

std::optional<Shares> ReadShares(pid_t pid) {
  const std::string text = ReadEntry(pid, "smaps_rollup");
  if (!platform::NumberAfter(text, "\nPss_Anon:"))
    return CountsByKind() ? AddUpMappings(pid) : std::nullopt;
  return Shares{.pss = {BytesAfter(text, "\nPss_Anon:"), BytesAfter(text, "\nPss_File:"),
                        BytesAfter(text, "\nPss_Shmem:")},
                .uss = BytesAfter(text, "\nPrivate_Clean:") + BytesAfter(text, "\nPrivate_Dirty:")};
}

platform::MemoryLimit TightestLimit() { return Limits().Tightest(ReadKernelFile); }

uint64_t CountOomKills() { return Limits().Kills(ReadKernelFile); }

}  // namespace whoholds::cli
