#include "analysis/tables/devices.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "analysis/run/device_names.h"
#include "analysis/run/device_sites.h"
#include "analysis/tables/device_timeline.h"
#include "analysis/tables/holders.h"
#include "analysis/tables/out_of_memory.h"
#include "analysis/tables/peak.h"
#include "analysis/tables/scopes.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

using recording::DeviceRecord;
using recording::DeviceSiteRecord;

constexpr size_t kMostDeviceHolders = 20;

void AddKinds(const recording::DeviceBytes& bytes, BytesByKind& kinds) {
  for (size_t index = 0; index < recording::kDeviceKinds; ++index) {
    if (bytes.by_kind[index] == 0) continue;
    const auto kind = static_cast<recording::DeviceKind>(index);
    const auto same = std::ranges::find(kinds, kind, &BytesByKind::value_type::first);
    (same != kinds.end() ? *same : kinds.emplace_back(kind, 0)).second += bytes.by_kind[index];
  }
}

uint64_t WorkspaceBytes(Run& run, const DeviceUse& use) {
  uint64_t bytes = 0;
  std::vector<recording::StackId> stacks;
  for (const Holder& row :
       RowsByLine(run, *use.image, &DeviceSiteRecord::at_peak, use.record.device, stacks)) {
    if (row.role == HolderRole::kWorkspace) bytes += row.bytes;
  }
  return bytes;
}

// Where several processes share a GPU, the parts are each one's at its own peak.
Device Describe(Run& run, const std::vector<DeviceUse>& uses) {
  const DeviceRecord& first = uses[0].record;
  Device device{.name = DeviceName(run, *uses[0].image, first.device),
                .host = uses[0].image->host,
                .model = std::string(first.model.begin(), std::ranges::find(first.model, '\0')),
                .peak = MostTogether(run, uses),
                .uuid = UuidText(first)};
  for (const DeviceUse& use : uses) {
    const recording::DeviceBytes& bytes = use.record.at_peak;
    device.in_tensors += bytes.in_tensors;
    device.cached += SaturatingSub(bytes.torch_reserved, bytes.in_tensors);
    device.split_up += bytes.split_up;
    device.workspaces += WorkspaceBytes(run, use);
    device.last += use.record.now.total;
    AddKinds(bytes, device.by_kind);
    AddKinds(use.record.now, device.last_by_kind);
  }
  return device;
}

void AddHolders(Run& run, Report& report) {
  const Recording* image =
      std::ranges::max(run.images(), {}, [](const Recording* each) { return DevicePeak(*each); });
  std::vector<Holder>& rows = report.holders;
  TallyByLine shown;
  for (Holder& row : DriversHoldersNearPeak(run, *image, shown))
    AddNames(rows.emplace_back(std::move(row)));
  // What those rows lack of the peak gets a row for each line.
  std::vector<recording::StackId> stacks;
  std::vector<Holder> lines =
      RowsByLine(run, *image, &DeviceSiteRecord::at_peak, std::nullopt, stacks);
  for (size_t i = 0; i < lines.size(); ++i) {
    Holder& row = lines[i];
    const recording::Tally seen = shown[{run.LineOf({image, stacks[i]}).Key(), row.memory}];
    if (row.role != HolderRole::kWorkspace && seen.bytes > 0) {
      if (row.bytes < seen.bytes + image->header.min_size) continue;
      row.bytes -= seen.bytes;
      row.count = std::max<uint64_t>(SaturatingSub(row.count, seen.count), 1);
    }
    rows.push_back(std::move(row));
  }
  std::ranges::stable_sort(rows, std::greater(), &Holder::bytes);
  rows.resize(std::min(rows.size(), kMostDeviceHolders));
}

void AddGraphs(Run& run, Report& report) {
  std::map<std::pair<LineKey, std::string>, GraphSite> lines;
  for (const Recording* image : run.images()) {
    for (const auto& [record, tail] : image->All<recording::GraphSiteRecord>()) {
      if (record.captures == 0) continue;
      const StackRef stack{image, record.stack};
      const std::string device = DeviceName(run, *image, record.device);
      GraphSite& row = lines[{run.LineOf(stack).Key(), device}];
      if (row.captures == 0) row = {run.SiteOf(stack, SiteRole::kCaptured), device};
      row.captures += record.captures;
      row.live += record.live;
      row.most_live += record.most_live;
      row.replays += record.replays;
      row.pool_bytes += record.pool_bytes;
      row.static_bytes += record.static_bytes;
    }
  }
  for (auto& [key, row] : lines) report.cuda_graphs.push_back(std::move(row));
  std::ranges::stable_sort(report.cuda_graphs, std::greater(), &GraphSite::pool_bytes);
}

void AddDeviceCoverage(const Run& run, std::vector<Coverage>& coverage) {
  recording::WitnessRecord seen;
  bool has_pools = false;
  bool has_unplaced = false;
  bool has_unchecked = false;
  for (const Recording* image : run.images()) {
    for (const auto& [record, tail] : image->All<recording::WitnessRecord>()) {
      seen = {seen.only_wrappers + record.only_wrappers, seen.only_cupti + record.only_cupti,
              seen.both + record.both, seen.alone + record.alone};
    }
    for (const DeviceSiteRecord& site : DeviceSites(*image)) {
      has_pools |= site.owner == recording::Owner::kLibrary &&
                   site.at_peak.bytes >= image->header.min_finding;
      has_unplaced |= site.kind == recording::DeviceKind::kUnplaced;
    }
    for (const recording::CopySiteRecord& site : image->copy_sites) {
      has_unchecked |=
          (site.evidence & recording::kUnchecked) != 0 &&
          std::max(site.source_memory, site.destination_memory) == recording::Memory::kDevice;
    }
  }
  std::erase_if(coverage, [](const Coverage& row) { return row.what == "cuda"; });
  coverage.push_back({"cuda", true, "device and pinned memory, copies and graphs"});
  if (const uint64_t lone = seen.only_wrappers + seen.only_cupti; lone + seen.both > 0) {
    coverage.push_back(
        {"cuda back ends", lone == 0,
         absl::StrCat(seen.both, " calls were seen by both, ", seen.only_wrappers,
                      " by the wrappers alone and ", seen.only_cupti, " by CUPTI alone")});
  }
  if (has_pools) {
    coverage.push_back({"device pools", false,
                        "a library such as CuPy or JAX, or torch's pinned cache, keeps a pool: its "
                        "size is known, but not when the arrays in it are freed"});
  }
  if (has_unplaced) {
    coverage.push_back({"device segments", false,
                        "torch's tensors were seen, but not the driver calls that reserved them"});
  }
  if (has_unchecked) {
    coverage.push_back(
        {"device bytes", false,
         "some copies were not compared, which needs --verify-device and no open capture"});
  }
}

}  // namespace

void DescribeDevices(Run& run, Report& report) {
  std::map<std::pair<std::string, std::string>, std::vector<DeviceUse>> by_device;
  std::vector<DeviceUse> on_devices;
  std::vector<DeviceUse> pinned;
  bool used_driver = false;
  for (const Recording* image : run.images()) {
    used_driver |= !image->All<recording::WitnessRecord>().empty();
    for (const auto& [record, tail] : image->All<DeviceRecord>()) {
      if (record.peak_serial == 0) continue;
      (record.device == recording::kHost ? pinned : on_devices).push_back({image, record});
      if (record.device == recording::kHost) continue;
      by_device[{image->host, DeviceName(run, *image, record.device)}].push_back({image, record});
    }
  }
  if (!used_driver && on_devices.empty()) return;
  for (const auto& [key, uses] : by_device) report.devices.push_back(Describe(run, uses));
  if (!pinned.empty()) report.pinned = Describe(run, pinned);
  AddToTimelines(run, on_devices, pinned, report);
  AddHolders(run, report);
  AddGraphs(run, report);
  report.out_of_memory = FindOutOfMemory(run);
  AddDeviceCoverage(run, report.coverage);
}

}  // namespace whoholds::analysis
