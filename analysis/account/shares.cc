#include "analysis/account/shares.h"

#include <algorithm>

#include "analysis/account/origins.h"
#include "analysis/tables/files.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

using recording::ShareRecord;
using recording::TalliesRecord;

// So that no sum over a damaged recording overflows.
constexpr uint64_t kLargestShare = uint64_t{1} << 44;

TalliesRecord TalliesOf(const Recording& image) {
  const auto all = image.All<TalliesRecord>();
  return all.empty() ? TalliesRecord{} : all.front().record;
}

Tallied Collect(const Recording& image, const recording::TallyState& state,
                ShareRecord::Figure ShareRecord::* figure) {
  Tallied tally{.state = state, .shares = {}};
  for (const auto& [record, path] : image.All<ShareRecord>()) {
    // A kill in the middle of a tally leaves some shares one ahead.
    if (state.serial == 0 || (record.*figure).serial < state.serial ||
        record.sort >= Sort::kUnknown || record.memory >= Memory::kPinned) {
      continue;
    }
    tally.shares.push_back(
        {record.sort, record.memory, record.detail, record.is_estimate != 0, record.stack,
         record.sort == Sort::kFile ? FriendlyPath(std::string(path)) : std::string(path),
         std::min((record.*figure).bytes, kLargestShare), record.read_by_backward});
  }
  return tally;
}

std::string FileMappedBy(const Run& run, const Recording& image, recording::StackId stack) {
  recording::FileId id{};
  const auto is_mapped = [](const recording::FileUseRecord& use) { return use.most_mapped > 0; };
  if (std::ranges::count_if(image.file_uses, is_mapped) == 1)
    id = std::ranges::find_if(image.file_uses, is_mapped)->file;
  const auto live = std::ranges::find(image.live_blocks, stack, &recording::BlockRecord::stack);
  if (live != image.live_blocks.end()) id = live->file;
  const recording::File* file = run.FileOf(image, id);
  return file != nullptr ? FriendlyPath(file->path) : "";
}

Tallied FromBlocks(Run& run, const Recording& image) {
  const recording::PeakState& peak = image.header.peak;
  Tallied tally{.state = {.time = peak.time,
                          .kernel = peak.kernel,
                          .last_block = recording::BlockId{UINT64_MAX}},
                .shares = {}};
  for (const recording::AllocationSiteRecord& site : image.allocation_sites) {
    // A forked child has sites for the blocks that it inherited, and has made none of them.
    if (site.attribution_serial != peak.attribution_serial || site.total_blocks == 0) continue;
    for (const Memory memory : {Memory::kPrivate, Memory::kFile, Memory::kShared}) {
      Share share{.sort = Sort::kBlocks,
                  .memory = memory,
                  .stack = site.stack,
                  .path = {},
                  .bytes = std::min(site.at_peak[static_cast<size_t>(memory)], kLargestShare)};
      if (share.bytes == 0) continue;
      if (memory == Memory::kFile) {
        share.sort = Sort::kFile;
        share.path = FileMappedBy(run, image, site.stack);
      } else if (site.total_bytes == site.total_blocks * kMiB &&
                 known::IsInterpreter(CallingLibrary(run, {&image, site.stack}))) {
        share.sort = Sort::kObjects;  // The interpreter's arenas.
      }
      tally.shares.push_back(std::move(share));
    }
  }
  return tally;
}

Detail DetailOf(const recording::DeviceSiteRecord& site) {
  if (site.owner == recording::Owner::kProgram) return Detail::kDriver;
  return site.stack == recording::StackId{} ? Detail::kEarlier : Detail::kNone;
}

}  // namespace

bool Tallied::Covers(const HeldBlock& block) const {
  if (!device) return block.memory < Memory::kPinned;
  if (*device == recording::kHost) return block.memory == Memory::kPinned;
  return block.memory == Memory::kDevice &&
         (block.gpu == 0 || block.gpu == recording::GpuNumberOf(*device));
}

Tallied TallyOf(const DeviceMoment& moment) {
  const recording::BlockId last = moment.instant.last_block;
  Tallied tally{
      .state = {.time = moment.time,
                .last_block = last != recording::BlockId{} ? last : recording::BlockId{UINT64_MAX},
                .stack = moment.instant.stack},
      .shares = {},
      .device = moment.device,
      .seen = moment.seen};
  for (const recording::DeviceSiteRecord& site : DeviceSites(*moment.image)) {
    const uint64_t bytes = std::min((site.*moment.figure).bytes, kLargestShare);
    if (site.device != moment.device || bytes == 0) continue;
    const bool is_on_gpu = site.device != recording::kHost;
    const bool is_pool = site.owner == recording::Owner::kLibrary && is_on_gpu;
    tally.shares.push_back({.sort = is_pool ? Sort::kPool : Sort::kBlocks,
                            .memory = is_on_gpu ? Memory::kDevice : Memory::kPinned,
                            .detail = DetailOf(site),
                            .stack = site.stack,
                            .path = {},
                            .bytes = bytes,
                            .read_by_backward = site.read_by_backward > 0 ? bytes : 0});
  }
  return tally;
}

bool HasTallies(const Recording& image) { return TalliesOf(image).at_peak.serial != 0; }

Tallied TallyAtPeak(Run& run, const Recording& image) {
  return HasTallies(image) ? Collect(image, TalliesOf(image).at_peak, &ShareRecord::at_peak)
                           : FromBlocks(run, image);
}

Tallied LatestTally(const Recording& image) {
  return Collect(image, TalliesOf(image).latest, &ShareRecord::latest);
}

MachineTime TimeOfPeak(const Recording& image) {
  // A forked child's tallies go by what it does not share, and its peak by all that it has.
  const bool has_own = HasTallies(image) && image.forked_from.empty();
  return image.OnMachineClock(has_own ? TalliesOf(image).at_peak.time : image.header.peak.time);
}

std::vector<recording::SortSample> SortsOverTime(const Recording& image) {
  const TalliesRecord tallies = TalliesOf(image);
  std::vector<recording::SortSample> samples(tallies.samples.begin(), tallies.samples.end());
  samples.resize(std::min<size_t>(tallies.count, samples.size()));
  for (recording::SortSample& sample : samples) {
    for (uint64_t& bytes : sample.bytes) bytes = std::min(bytes, kLargestShare);
  }
  std::ranges::stable_sort(samples, {}, &recording::SortSample::time);
  return samples;
}

}  // namespace whoholds::analysis
