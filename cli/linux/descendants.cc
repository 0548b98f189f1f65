#include "cli/descendants.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <set>
#include <string>
#include <system_error>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "cli/files.h"
#include "cli/system.h"
#include "platform/linux/executable.h"
#include "platform/memory_limit.h"
#include "recording/options/options.h"

namespace whoholds::cli {
namespace {

std::string EntryPath(Pid pid, const char* name) { return absl::StrCat("/proc/", pid, "/", name); }

// An orphan's new parent is the launcher, or one of its ancestors.
bool AdoptsOrphans(Pid parent) {
  static const std::set<Pid> kAncestors = [] {
    std::set<Pid> ancestors = {1};
    for (Pid pid = getpid(); pid > 0 && ancestors.insert(pid).second;)
      pid = ReadStat(pid).value_or(ProcessStat{}).parent;
    return ancestors;
  }();
  return kAncestors.contains(parent);
}

// The variables that a program began with, which a fork inherits and the library cannot take back.
std::string FirstVariablesOf(Pid pid) {
  for (int tries = 0; tries < 500; ++tries) {
    // In the middle of an exec, a process has neither arguments nor variables.
    const bool is_settled = !ReadFile(EntryPath(pid, "cmdline"), 1).value_or("?").empty();
    const absl::StatusOr<std::string> variables = ReadFile(EntryPath(pid, "environ"), 4 * kMiB);
    if (!variables.ok()) break;
    if (!variables->empty()) return *variables;
    if (!IsBusy(pid) || (is_settled && tries >= 20)) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return "";
}

bool WasHandedFolder(Pid pid, const std::filesystem::path& folder) {
  const std::string prefix = std::string(recording::kHandoffVariable) + "=";
  const std::vector<std::string> variables = absl::StrSplit(FirstVariablesOf(pid), '\0');
  return std::ranges::any_of(variables, [&](const std::string& entry) {
    recording::Options options;
    std::error_code ignored;
    return entry.starts_with(prefix) &&
           recording::DecodeHandoff(std::string_view(entry).substr(prefix.size()), options) &&
           std::filesystem::equivalent(options.output, folder, ignored);
  });
}

// Kernels before 5.9 only say whether there are any.
uint64_t CountFilters(std::string_view status) {
  return platform::NumberAfter(status, "\nSeccomp_filters:")
      .value_or(platform::NumberAfter(status, "\nSeccomp:").value_or(0));
}

// A file from before the process began is that of an earlier one with the same id.
bool WasWrittenSince(const std::filesystem::path& file, uint64_t birth) {
  struct stat status{};
  timespec uptime{};
  if (stat(file.c_str(), &status) != 0 || clock_gettime(CLOCK_BOOTTIME, &uptime) != 0) return false;
  const int64_t age = uptime.tv_sec - (static_cast<int64_t>(birth) / sysconf(_SC_CLK_TCK));
  return status.st_mtime + 2 >= time(nullptr) - age;
}

}  // namespace

bool IsOrphanOfRun(Pid pid, const std::filesystem::path& folder,
                   std::span<const std::filesystem::path> own_files) {
  static const uint64_t kOwnBirth = ReadStat(getpid()).value_or(ProcessStat{}).birth;
  const std::optional<ProcessStat> stat = ReadStat(pid);
  if (!stat || pid == getpid() || stat->birth < kOwnBirth) return false;
  return (AdoptsOrphans(stat->parent) && WasHandedFolder(pid, folder)) ||
         std::ranges::any_of(own_files, [&](const std::filesystem::path& file) {
           return WasWrittenSince(file, stat->birth);
         });
}

void Inspect(Pid pid, const std::filesystem::path& folder, recording::Sighting& sighting) {
  using recording::Obstacle;
  static const uint64_t kOwnFilters =
      CountFilters(ReadFile(EntryPath(getpid(), "status"), kMiB).value_or(""));
  const std::string status = ReadFile(EntryPath(pid, "status"), kMiB).value_or("");
  const std::optional<uint64_t> user = platform::NumberAfter(status, "\nUid:");
  if (!user) return;
  sighting.user = *user;
  std::error_code error;
  const std::string file = std::filesystem::read_symlink(EntryPath(pid, "exe"), error).filename();
  sighting.has_chosen_name = file.starts_with(ReadStat(pid).value_or(ProcessStat{}).name) ? 0 : 1;
  const bool has_other_root =
      !std::filesystem::equivalent(EntryPath(pid, "root"), "/", error) && !error;
  const std::string maps = ReadFile(EntryPath(pid, "maps"), 64 * kMiB).value_or("");
  const size_t end = maps.find(std::string(recording::kRecordingSuffix) + "\n");
  if (!maps.empty()) sighting.lacks_recording = end == std::string::npos ? 1 : 0;
  if (end != std::string::npos) {
    const size_t begin = maps.rfind('/', end) + 1;
    const std::string name = maps.substr(begin, end + recording::kRecordingSuffix.size() - begin);
    const bool is_ours = std::filesystem::exists(folder / name, error);
    sighting.has_alias =
        is_ours && !name.starts_with(absl::StrCat(HostName(), "-", pid, "-")) ? 1 : 0;
    sighting.obstacle = is_ours          ? Obstacle::kNone
                        : has_other_root ? Obstacle::kOtherRoot
                                         : Obstacle::kOtherRun;
    return;
  }
  // A fork runs its parent's program, which tells nothing new.
  const bool has_own_program = sighting.high_water != 0;
  const Obstacle of_file =
      has_own_program
          ? platform::ExamineExecutable(EntryPath(pid, "exe").c_str(), std::nullopt).obstacle
          : Obstacle::kNone;
  if (of_file != Obstacle::kNone) {
    sighting.obstacle = of_file;
  } else if (has_other_root) {
    sighting.obstacle = Obstacle::kOtherRoot;
  } else if (*user != getuid()) {
    sighting.obstacle = Obstacle::kOtherUser;
  } else if (CountFilters(status) > kOwnFilters) {
    sighting.obstacle = Obstacle::kFilter;
  }
}

bool IsBusy(Pid pid) {
  const std::string text = ReadFile(EntryPath(pid, "stat"), kMiB).value_or("");
  const size_t close = text.rfind(") ");
  return close != std::string::npos && (text[close + 2] == 'R' || text[close + 2] == 'D');
}

uint64_t LargestEndedDescendant() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return usage.ru_maxrss * kKiB;
}

}  // namespace whoholds::cli
