// The small files that the command reads: the run's record, NVML's readings, a cgroup's tables, and
// what /proc says of a process that chose its own name.

#include <sys/prctl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "cli/monitor/device_monitor.h"
#include "cli/output/output_folder.h"
#include "cli/output/run_record.h"
#include "cli/processes.h"
#include "platform/memory_limit.h"
#include "tests/fuzz/fuzz.h"

namespace whoholds::fuzz {
namespace {

// The working directory is the fuzzer's own.
void TryOutputFolder(std::string_view input) {
  const std::filesystem::path folder = ".";
  std::ofstream(folder / cli::kRunRecordName) << input;
  if (const auto record = cli::ReadRunRecord(folder); record.ok()) {
    std::ofstream(folder / cli::kRunRecordName) << cli::EncodeRunRecord(*record);
    const auto again = cli::ReadRunRecord(folder);
    Require(again.ok() && again->suppressions == record->suppressions &&
            again->exit.code == record->exit.code);
  }
  std::ofstream(folder / "host-1.nvml") << input;
  analysis::Report report{.processes = {{.pid = 1}}, .devices = {{.uuid = "GPU-0"}}};
  cli::AddPolledDevices(folder, report);
}

void TryLimits(std::string_view input) {
  const auto read = [&](const std::string& /*path*/) { return std::string(input); };
  const platform::MemoryLimits limits(read);
  const platform::MemoryLimit tightest = limits.Tightest(read);
  Require(tightest.Room() <= tightest.limit);
  limits.Kills(read);
}

void TryProcessName(std::string_view input) {
  const std::string name(input.substr(0, std::min<size_t>(input.find('\0'), 15)));
  prctl(PR_SET_NAME, name.c_str());
  const auto stat = cli::ReadStat(getpid());
  Require(stat && stat->name == name && stat->parent == getppid());
  const auto residency = cli::ReadResidency(getpid());
  Require(residency && residency->rss[0] > kMiB);
}

}  // namespace

void Try(std::string_view input) {
  TryOutputFolder(input);
  TryLimits(input);
  TryProcessName(input);
}

}  // namespace whoholds::fuzz
