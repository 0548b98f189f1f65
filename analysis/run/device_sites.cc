#include "analysis/run/device_sites.h"

#include <algorithm>
#include <map>

#include "analysis/policy.h"
#include "analysis/run/user_code.h"
#include "analysis/words.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

using recording::DeviceSiteRecord;
using recording::Owner;

constexpr size_t kMostRows = 15;

bool AllocatesWorkspace(const Frame& frame) {
  if (frame.python || !IsLibraryModule(frame.module)) return false;
  const std::string_view function = known::WithoutParameters(frame.function);
  return known::LibraryIs(frame.module, known::kKeepsWorkspaces) ||
         known::HasWord(function, known::kWorkspaceWords) ||
         function.ends_with(known::kTorchBlasHandle);
}

HolderRole RoleOf(const DeviceSiteRecord& site, const Site& line) {
  if (IsWorkspace(line)) return HolderRole::kWorkspace;
  return site.owner == Owner::kLibrary ? HolderRole::kPool : HolderRole::kNone;
}

}  // namespace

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

std::vector<Holder> RowsByLine(Run& run, const Recording& image,
                               recording::Tally DeviceSiteRecord::* moment,
                               std::optional<int> device, std::vector<recording::StackId>& stacks) {
  std::vector<DeviceSiteRecord> sites = DeviceSites(image);
  std::ranges::stable_sort(sites, std::greater(),
                           [&](const auto& site) { return (site.*moment).bytes; });
  std::map<std::tuple<LineKey, bool, HolderRole>, std::pair<Holder, recording::StackId>> lines;
  for (const DeviceSiteRecord& site : sites) {
    const recording::Tally held = site.*moment;
    if (held.bytes == 0 || site.device != device.value_or(site.device) ||
        site.kind == recording::DeviceKind::kRegistered) {
      continue;
    }
    const StackRef stack{&image, site.stack};
    const bool on_host = site.device == recording::kHost;
    const HolderRole role =
        RoleOf(site, held.bytes >= policy::kSmallestWorkspace ? run.SiteOf(stack) : Site{});
    const Holder first{.memory = on_host ? Memory::kPinned : Memory::kDevice, .role = role};
    Holder& row = lines.try_emplace({run.LineOf(stack).Key(), on_host, role}, first, site.stack)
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
    rows.back().sites = {run.SiteOf({&image, line.second}, SiteRole::kAllocated)};
    stacks.push_back(line.second);
  }
  return rows;
}

}  // namespace whoholds::analysis
