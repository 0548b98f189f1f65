#include "analysis/gpu/devices.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "analysis/gpu/device_rows.h"
#include "analysis/gpu/device_timeline.h"
#include "analysis/gpu/fragmentation.h"
#include "analysis/gpu/out_of_memory.h"
#include "analysis/run/device_names.h"
#include "analysis/run/device_sites.h"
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

// Each process has the rows of its own peak, in the size that it had at the peak of them all.
void AddRows(Run& run, const std::vector<DeviceUse>& uses, Device& device) {
  const std::vector<uint64_t> shares = SharesOfMost(run, uses);
  Drafts all;
  for (size_t i = 0; i < uses.size(); ++i) {
    if (shares[i] == 0) continue;
    const DeviceMoment moment = DeviceMoment::AtPeak(*uses[i].image, uses[i].record);
    for (auto& [key, draft] : RowsOfDevice(run, moment, shares[i])) {
      if (draft.row.role == HolderRole::kWorkspace) device.workspaces += draft.row.bytes;
      const auto [same, is_new] = all.try_emplace(key, draft);
      if (is_new) continue;
      same->second.Merge(draft);
      same->second.row.pid = std::nullopt;
    }
  }
  device.account = AccountOfDevice(run, std::move(all), device.peak);
  const DeviceUse& largest = uses[std::ranges::max_element(shares) - shares.begin()];
  device.fragmentation = FragmentationAtPeak(run, *largest.image, largest.record);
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
    device.cached += bytes.Cached();
    device.split_up += bytes.split_up;
    device.last += use.record.now.total;
    AddKinds(bytes, device.by_kind);
    AddKinds(use.record.now, device.last_by_kind);
  }
  if (first.device != recording::kHost) AddRows(run, uses, device);
  return device;
}

void AddHolders(Run& run, Report& report) {
  const Recording* image =
      std::ranges::max(run.images(), {}, [](const Recording* each) { return DevicePeak(*each); });
  std::vector<Holder>& rows = report.holders;
  for (const auto& [record, tail] : image->All<DeviceRecord>()) {
    const DeviceMoment peak = DeviceMoment::AtPeak(*image, record);
    for (Holder& row :
         HoldersAmong(run, RowsOfDevice(run, peak, peak.total), 1, kMostDeviceHolders))
      AddNames(rows.emplace_back(std::move(row)));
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
      has_pools |= site.owner == recording::Owner::kLibrary && site.device != recording::kHost &&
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
                        "a library such as CuPy or JAX keeps a pool: its "
                        "size is known, but not when the arrays in it are freed"});
  }
  if (has_unplaced) {
    coverage.push_back({"device segments", false,
                        "some of torch's tensors lay in segments whose allocation was not seen, so "
                        "their fragmentation is unknown"});
  }
  if (has_unchecked) {
    coverage.push_back(
        {"device bytes", false,
         "some copies were not compared, which needs --verify-device and no open capture"});
  }
}

}  // namespace

std::vector<Device> PresentDevices(Run& run, const Recording& image) {
  std::vector<Device> devices;
  for (const auto& [record, tail] : image.All<DeviceRecord>()) {
    const DeviceMoment now = DeviceMoment::AtEnd(image, record);
    if (record.device == recording::kHost || now.total == 0) continue;
    devices.push_back(
        {.name = DeviceName(run, image, record.device),
         .last = now.total,
         .account = AccountOfDevice(run, RowsOfDevice(run, now, now.total), now.total)});
  }
  return devices;
}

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
  AddToTimelines(run, on_devices, pinned, report);
  for (const auto& [key, uses] : by_device) {
    Device& device = report.devices.emplace_back(Describe(run, uses));
    device.course = CourseOf(run, uses);
    if (uses[0].record.is_integrated != 0) device.peak_with_host = MostWithHost(run, uses, report);
  }
  if (!pinned.empty()) report.pinned = Describe(run, pinned);
  AddHolders(run, report);
  AddGraphs(run, report);
  report.out_of_memory = FindOutOfMemory(run);
  AddDeviceCoverage(run, report.coverage);
}

}  // namespace whoholds::analysis
