#include "cli/processes.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "cli/system.h"
#include "cli/windows/win32.h"

extern "C" int32_t NtQuerySystemInformation(int question, void* out, ULONG size, ULONG* needed);

namespace whoholds::cli {
namespace {

// SYSTEM_PROCESS_INFORMATION, of which the public headers name only some fields.
struct SystemEntry {
  uint32_t next;
  uint32_t threads;
  uint64_t private_working_set;
  std::array<uint64_t, 2> reserved;
  uint64_t created;
  std::array<uint64_t, 2> times;
  platform::nt::Text name;
  int32_t priority;
  uint64_t id;
  uint64_t parent;
  std::array<uint64_t, 4> handles_and_address_space;
  uint32_t faults;
  uint64_t peak_working_set;
  uint64_t working_set;
  std::array<uint64_t, 4> pools;
  uint64_t commit;
};
static_assert(offsetof(SystemEntry, id) == 0x50 && offsetof(SystemEntry, commit) == 0xb8);

struct Process {
  ProcessStat stat;
  Residency residency;
};
using Table = std::map<Pid, Process>;

Process Describe(const SystemEntry& entry) {
  // Wine has no private working set, and gives the same figure as the commit charge.
  const uint64_t own = std::min(
      entry.working_set, entry.private_working_set != 0 ? entry.private_working_set : entry.commit);
  return {{.name = ToUtf8(entry.name.view()),
           .parent = static_cast<Pid>(entry.parent),
           .faults = entry.faults,
           .birth = entry.created},
          {.rss = {own, entry.working_set - own}, .high_water = entry.peak_working_set}};
}

Table ReadTable() {
  constexpr int kProcesses = 5;
  constexpr auto kTooSmall = static_cast<int32_t>(0xc0000004);
  static std::vector<uint64_t> buffer(1 << 15);
  int32_t status = 0;
  while ((status = NtQuerySystemInformation(kProcesses, buffer.data(),
                                            static_cast<ULONG>(buffer.size() * 8), nullptr)) ==
         kTooSmall)
    buffer.resize(2 * buffer.size());
  Table table;
  for (const char* at = reinterpret_cast<const char*>(buffer.data()); status >= 0;) {
    const auto& entry = *reinterpret_cast<const SystemEntry*>(at);
    // Until a process has loaded, Wine gives a filler as its time of creation, thousands of years
    // on.
    const bool has_started = entry.created < uint64_t{1} << 62;
    if (entry.id != 0 && entry.threads != 0 && has_started)
      table[static_cast<Pid>(entry.id)] = Describe(entry);
    if (entry.next == 0) break;
    at += entry.next;
  }
  // An orphan keeps its parent's id, which may be a younger process's by now.
  for (auto& [pid, process] : table) {
    const auto parent = table.find(process.stat.parent);
    if (parent != table.end() && parent->second.stat.birth > process.stat.birth)
      process.stat.parent = 0;
  }
  return table;
}

// One call of the system tells of all processes, so it serves all the questions of one poll.
template <typename Use>
auto WithTable(Use use) {
  constexpr uint64_t kFreshFor = 10'000'000;
  static std::mutex mutex;
  static Table table;
  static recording::MachineTime read_at;
  const std::scoped_lock lock(mutex);
  if (MonotonicNow() >= read_at + kFreshFor) {
    table = ReadTable();
    read_at = MonotonicNow();
  }
  return use(table);
}

template <typename Part>
std::optional<Part> Read(Pid pid, Part Process::* part) {
  return WithTable([&](const Table& table) {
    const auto found = table.find(pid);
    return found != table.end() ? std::optional(found->second.*part) : std::nullopt;
  });
}

}  // namespace

std::vector<Pid> ListProcessIds() {
  return WithTable([](const Table& table) {
    std::vector<Pid> pids;
    pids.reserve(table.size());
    for (const auto& [pid, process] : table) pids.push_back(pid);
    return pids;
  });
}

std::optional<ProcessStat> ReadStat(Pid pid) { return Read(pid, &Process::stat); }

std::optional<Residency> ReadResidency(Pid pid) { return Read(pid, &Process::residency); }

std::optional<Shares> ReadShares(Pid /*pid*/) { return std::nullopt; }

// Windows kills nobody for memory: at the commit limit, allocations fail.
platform::MemoryLimit TightestLimit() {
  MEMORYSTATUSEX status{.dwLength = sizeof status};
  if (GlobalMemoryStatusEx(&status) == 0) return {};
  return {.limit = status.ullTotalPageFile,
          .used = SaturatingSub(status.ullTotalPageFile, status.ullAvailPageFile)};
}

uint64_t CountOomKills() { return 0; }

}  // namespace whoholds::cli
