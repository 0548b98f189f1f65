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
constexpr uint64_t kLargestPiece = uint64_t{1} << 42;  // Any larger is damage.

bool AllocatesWorkspace(const Frame& frame) {
  if (frame.python || !IsLibraryModule(frame.module)) return false;
  const std::string_view function = known::WithoutParameters(frame.function);
  return known::LibraryIs(frame.module, known::kKeepsWorkspaces) ||
         known::HasWord(function, known::kWorkspaceWords) ||
         function.ends_with(known::kTorchBlasHandle);
}

}  // namespace

DeviceMoment DeviceMoment::AtPeak(const Recording& image, const recording::DeviceRecord& record) {
  return {&image,
          record.device,
          record.peak_time,
          record.peak,
          record.at_peak.total,
          record.at_peak.Cached(),
          &DeviceSiteRecord::at_peak};
}

DeviceMoment DeviceMoment::AtEnd(const Recording& image, const recording::DeviceRecord& record) {
  const ProgramTime end = image.header.last_event + policy::kLasting;
  return {&image,
          record.device,
          end,
          {.pieces_until = end},
          record.now.total,
          record.now.Cached(),
          &DeviceSiteRecord::live};
}

DeviceMoment DeviceMoment::AtRefusal(const Recording& image,
                                     const recording::FailureRecord& failure) {
  const auto next = std::ranges::find_if(image.snapshots, [&](const recording::Snapshot& each) {
    return each.record.at_refusal != 0 && each.record.time >= failure.time;
  });
  return {&image,
          failure.device,
          failure.time,
          failure.instant,
          failure.in_use + failure.cached,
          failure.cached,
          &DeviceSiteRecord::at_failure,
          next != image.snapshots.end() ? std::optional(next->record.time) : std::nullopt};
}

std::optional<recording::FailureRecord> RefusalOf(const Recording& image) {
  const auto failures = image.All<recording::FailureRecord>();
  if (failures.empty() || failures.back().record.count == 0) return std::nullopt;
  return failures.back().record;
}

std::vector<recording::PieceRecord> PiecesOf(const Recording& image, int device) {
  std::vector<recording::PieceRecord> pieces;
  for (const auto& [piece, tail] : image.All<recording::PieceRecord>()) {
    if (piece.device == device && piece.size > 0 && piece.size <= kLargestPiece &&
        piece.address + piece.size > piece.address &&
        (!piece.died.IsSet() || piece.died > piece.born))
      pieces.push_back(piece);
  }
  std::ranges::sort(pieces, {}, &recording::PieceRecord::born);
  return pieces;
}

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

ProgramTime PeakTimeOf(const Recording& image, std::optional<int> gpu) {
  for (const auto& [device, tail] : image.All<recording::DeviceRecord>()) {
    if (device.device == gpu) return device.peak_time;
  }
  return image.header.peak.time;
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

std::string WorkspaceOf(Run& run, StackRef stack, uint64_t bytes) {
  if (bytes < policy::kSmallestWorkspace) return "";
  const FrameRefs frames = run.FramesOf(stack, true);
  const auto frame = std::ranges::find_if(frames, AllocatesWorkspace);
  if (frame == frames.end()) return "";
  std::string_view name = known::FileNameOf(frame->get().module);
  if (name.starts_with("lib")) name.remove_prefix(3);
  return std::string(name.substr(0, name.find_first_of("._-0123456789")));
}

std::vector<Holder> RowsByLine(Run& run, const DeviceMoment& at,
                               std::vector<recording::StackId>& stacks) {
  const Recording& image = *at.image;
  const auto moment = at.figure;
  std::vector<DeviceSiteRecord> sites = DeviceSites(image);
  std::ranges::stable_sort(sites, std::greater(),
                           [&](const auto& site) { return (site.*moment).bytes; });
  std::map<std::pair<LineKey, HolderRole>, std::pair<Holder, recording::StackId>> lines;
  for (const DeviceSiteRecord& site : sites) {
    const recording::Tally held = site.*moment;
    if (held.bytes == 0 || site.device != at.device) continue;
    const StackRef stack{&image, site.stack};
    const HolderRole role = !WorkspaceOf(run, stack, held.bytes).empty() ? HolderRole::kWorkspace
                            : site.owner == Owner::kLibrary              ? HolderRole::kPool
                                                                         : HolderRole::kNone;
    const Holder first{.memory = Memory::kDevice, .role = role};
    Holder& row =
        lines.try_emplace({run.LineOf(stack).Key(), role}, first, site.stack).first->second.first;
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

bool HasIntegratedGpu(const Recording& image) {
  return std::ranges::any_of(image.All<recording::DeviceRecord>(),
                             [](const auto& each) { return each.record.is_integrated != 0; });
}

}  // namespace whoholds::analysis
