#include "cli/monitor/device_monitor.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "analysis/gpu/device_rows.h"
#include "cli/files.h"
#include "cli/monitor/nvml.h"
#include "cli/processes.h"
#include "cli/system.h"
#include "platform/range.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Polled = analysis::Device::Polled;

constexpr auto kInterval = std::chrono::milliseconds(100);
constexpr uint64_t kPollsBetweenSaves = 100;  // So that a launcher that is killed leaves some.
constexpr std::string_view kSuffix = ".nvml";

struct History {
  Polled device{.whole_device = true};
  Polled ours;
  double utilisation_sum = 0;
  uint64_t utilisation_count = 0;
};

bool DescendsFrom(Pid pid, Pid ancestor) {
  for (int steps = 0; steps < 64 && pid > 1; ++steps) {
    if (pid == ancestor) return true;
    pid = ReadStat(pid).value_or(ProcessStat{}).parent;
  }
  return false;
}

void Add(const Nvml::Reading& reading, Pid program, History& history) {
  if (history.device.capacity == 0) history.device.base = reading.used;
  uint64_t ours = 0;
  for (const auto& [pid, used] : reading.processes) ours += DescendsFrom(pid, program) ? used : 0;
  if (reading.utilisation) {
    history.utilisation_sum += *reading.utilisation;
    ++history.utilisation_count;
  }
  for (const auto& [polled, used] :
       {std::pair(&history.device, reading.used), std::pair(&history.ours, ours)}) {
    polled->capacity = reading.capacity;
    polled->peak = std::max(polled->peak, used);
    polled->peak_utilisation = std::max(polled->peak_utilisation, reading.utilisation.value_or(0));
    polled->mean_utilisation =
        history.utilisation_sum / std::max<uint64_t>(history.utilisation_count, 1);
  }
  history.device.last = reading.used;
  if (ours > 0) history.ours.last = ours;
}

std::string Encode(const std::map<std::string, History>& histories, Pid program) {
  Json devices = Json::object();
  for (const auto& [uuid, history] : histories) {
    // In a container the driver may know our processes by other ids, or not at all.
    const Polled& polled = history.ours.peak > 0 ? history.ours : history.device;
    devices[uuid] = {{"whole_device", polled.whole_device},
                     {"capacity", polled.capacity},
                     {"base", polled.base},
                     {"peak", polled.peak},
                     {"final", polled.last},
                     {"mean_utilisation", polled.mean_utilisation},
                     {"peak_utilisation", polled.peak_utilisation}};
  }
  return Json{{"program", program}, {"devices", devices}}.dump(1, ' ', false,
                                                               Json::error_handler_t::replace);
}

// Launchers of one job on one machine each know of their own processes.
void Merge(const Json& json, analysis::Device& device) {
  Polled polled{.whole_device = json.at("whole_device"),
                .capacity = json.at("capacity"),
                .base = json.at("base"),
                .peak = json.at("peak"),
                .last = json.at("final"),
                .remainder = 0,
                .mean_utilisation = json.at("mean_utilisation"),
                .peak_utilisation = json.at("peak_utilisation")};
  // The whole of an integrated GPU's memory is the host's too, which is counted already.
  if (polled.whole_device && (device.polled || device.peak_with_host)) return;
  if (device.polled && !device.polled->whole_device) {
    polled.peak += device.polled->peak;
    polled.last += device.polled->last;
  }
  polled.remainder = SaturatingSub(polled.peak, polled.base + device.peak);
  device.polled = polled;
}

std::vector<fs::path> ListReadings(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() == kSuffix) paths.push_back(entry->path());
  }
  return paths;
}

}  // namespace

DeviceMonitor::DeviceMonitor(const recording::Options& options, Pid program) {
  void* library = options.cuda != recording::CudaMode::kOff ? OpenNvmlLibrary() : nullptr;
  if (library == nullptr) return;
  const fs::path folder = options.output;
  std::error_code ignored;
  for (const fs::path& old : options.force ? ListReadings(folder) : std::vector<fs::path>())
    fs::remove(old, ignored);
  thread_ = StartThreadWithoutSignals([=, this] { Poll(library, folder, program); });
}

void DeviceMonitor::Poll(void* library, const fs::path& folder, Pid program) {
  const Nvml nvml(library);
  const fs::path path = folder / absl::StrCat(HostName(), "-", program, std::string(kSuffix));
  std::map<std::string, History> histories;
  std::unique_lock lock(mutex_);
  for (uint64_t polls = 1;; ++polls) {
    for (const Nvml::Reading& reading : nvml.Read()) Add(reading, program, histories[reading.uuid]);
    const bool is_last = wake_.wait_for(lock, kInterval, [&] { return finished_; });
    if (!histories.empty() && (is_last || polls % kPollsBetweenSaves == 0)) {
      ReplaceFile(path, Encode(histories, program)).IgnoreError();
    }
    if (is_last) return;
  }
}

void DeviceMonitor::Finish() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    finished_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void AddPolledDevices(const fs::path& folder, analysis::Report& report) {
  bool was_polled = false;
  for (const fs::path& path : ListReadings(folder)) {
    try {
      const Json json = Json::parse(ReadFile(path, kMiB).value_or(""));
      // One from an earlier run in this folder names a process that is not in this one.
      if (std::ranges::count(report.processes, json.at("program").get<int64_t>(),
                             &analysis::Process::pid) == 0)
        continue;
      was_polled = true;
      const Json& polled = json.at("devices");
      for (analysis::Device& device : report.devices) {
        // The driver's bytes do not say whether they name a whole GPU or a part that MIG made.
        const std::string of_part = absl::StrReplaceAll(device.uuid, {{"GPU-", "MIG-"}});
        if (polled.contains(of_part)) device.uuid = of_part;
        if (polled.contains(device.uuid)) Merge(polled.at(device.uuid), device);
      }
    } catch (const Json::exception&) {
      report.coverage.push_back({"nvml", false, path.filename().string() + " is damaged"});
    }
  }
  const bool began_late =
      std::ranges::count(report.coverage, "the time before", &analysis::Coverage::what) > 0;
  for (analysis::Device& device : report.devices) {
    if (device.polled) {
      const auto detail = began_late                    ? analysis::Detail::kEarlier
                          : device.polled->whole_device ? analysis::Detail::kOthers
                                                        : analysis::Detail::kNone;
      analysis::AddToAccount(
          {.what = analysis::Sort::kRuntime, .detail = detail, .bytes = device.polled->remainder},
          device.account);
    }
    if (was_polled && !device.polled) {
      report.coverage.push_back(
          {"nvml", false,
           "NVML gave no figures for " + device.name + ", so its context's size is unknown"});
    }
  }
}

}  // namespace whoholds::cli
