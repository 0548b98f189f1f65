#include "analysis/run/device_sites.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

using recording::DeviceSiteRecord;
using recording::Owner;

constexpr size_t kMostRows = 15;
// Reading torch's symbols takes a second, and no workspace is smaller.
constexpr uint64_t kSmallestWorkspace = kMiB;

bool AllocatesWorkspace(const Frame& frame) {
  constexpr std::array kFunctions = {"getCurrentCUDABlasHandle", "getNewWorkspace",
                                     "getCUDABlasLtWorkspace", "getNewCUDABlasLtWorkspace",
                                     "setWorkspaceForHandle"};
  constexpr std::array kLibraries = {"/libcublas",   "/libcudnn",    "/libnccl",   "/libcufft",
                                     "/libcusolver", "/libcusparse", "/libnvshmem"};
  return std::ranges::any_of(
             kFunctions,
             [&](const char* name) { return absl::StrContains(frame.function, name); }) ||
         std::ranges::any_of(
             kLibraries, [&](const char* name) { return absl::StrContains(frame.module, name); });
}

}  // namespace

std::string DeviceName(int device) { return absl::StrCat("cuda:", device); }

std::vector<DeviceSiteRecord> DeviceSites(const Recording& image) {
  std::map<int, uint64_t> serials;
  for (const auto& [device, tail] : image.All<recording::DeviceRecord>())
    serials[device.device] = device.peak_serial;
  std::vector<DeviceSiteRecord> sites;
  for (auto [site, tail] : image.All<DeviceSiteRecord>()) {
    if (site.peak_serial != serials[site.device]) site.at_peak = site.live;
    sites.push_back(site);
  }
  return sites;
}

uint64_t DevicePeak(const Recording& image) {
  uint64_t most = 0;
  for (const auto& [device, tail] : image.All<recording::DeviceRecord>()) {
    const recording::DeviceBytes& bytes = device.at_peak;
    if (device.device != recording::kHost)
      most = std::max(most, bytes.in_tensors > 0 ? bytes.in_tensors : bytes.total);
  }
  return most;
}

bool IsWorkspace(const Site& site) { return std::ranges::any_of(site.stack, AllocatesWorkspace); }

std::string RoleOf(const DeviceSiteRecord& site, const Site& line) {
  if (IsWorkspace(line)) return "workspace";
  return site.owner == Owner::kLibrary ? "pool" : "";
}

std::vector<Holder> RowsByLine(Graph& graph, const Recording& image,
                               recording::Tally DeviceSiteRecord::* moment,
                               std::optional<int> device, std::vector<recording::StackId>& stacks) {
  std::vector<DeviceSiteRecord> sites = DeviceSites(image);
  std::ranges::stable_sort(sites, std::greater(),
                           [&](const auto& site) { return (site.*moment).bytes; });
  std::map<std::tuple<decltype(Line().Key()), bool, std::string>,
           std::pair<Holder, recording::StackId>>
      lines;
  for (const DeviceSiteRecord& site : sites) {
    const recording::Tally held = site.*moment;
    if (held.bytes == 0 || site.device != device.value_or(site.device) ||
        site.kind == recording::DeviceKind::kRegistered) {
      continue;
    }
    const StackRef stack{&image, site.stack};
    const bool on_host = site.device == recording::kHost;
    const std::string role =
        RoleOf(site, held.bytes >= kSmallestWorkspace ? graph.SiteOf(stack, "") : Site{});
    const Holder first{.memory = on_host ? "pinned" : "device", .role = role};
    Holder& row = lines.try_emplace({graph.LineOf(stack).Key(), on_host, role}, first, site.stack)
                      .first->second.first;
    row.bytes += held.bytes;
    row.count += held.count;
  }
  std::multimap<uint64_t, std::pair<Holder, recording::StackId>, std::greater<>> largest;
  for (auto& [key, line] : lines) largest.emplace(line.first.bytes, line);
  std::vector<Holder> rows;
  for (auto& [bytes, line] : largest) {
    if (rows.size() == kMostRows) break;
    rows.push_back(std::move(line.first));
    rows.back().sites = {graph.SiteOf({&image, line.second}, "allocated")};
    stacks.push_back(line.second);
  }
  return rows;
}

}  // namespace whoholds::analysis
