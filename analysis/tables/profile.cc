#include "analysis/tables/profile.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "analysis/account/origins.h"
#include "analysis/account/shares.h"
#include "analysis/gpu/device_trace.h"
#include "analysis/run/device_sites.h"
#include "analysis/run/run_clock.h"
#include "analysis/run/user_code.h"
#include "analysis/tables/peak.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

using recording::AllocationSiteRecord;
using recording::StackId;
using recording::Sum;

constexpr uint64_t kNarrowestShare = 5000;  // Of the peak: less than a pixel of a flame graph.
constexpr size_t kMostPieces = 20000;
constexpr int kDevice = static_cast<int>(recording::Memory::kDevice);

class Builder {
 public:
  Builder(Run& run, const Recording& image) : run_(run), image_(image) {
    profile_ = {.pid = image.header.pid,
                .host = image.host,
                .unattributed = PeakOf(image.header.peak).HostTotal()};
    std::map<StackId, AllocationSiteRecord> by_stack;
    for (AllocationSiteRecord site : image.allocation_sites) {
      site.at_peak = {};
      by_stack[site.stack] = site;
    }
    for (const Share& share : TallyAtPeak(run, image).shares) {
      if (share.stack == StackId{} || share.sort == Sort::kFreed) continue;
      const uint64_t bytes = std::min(share.bytes, profile_.unattributed);
      profile_.unattributed -= bytes;
      by_stack[share.stack].stack = share.stack;
      by_stack[share.stack].at_peak[static_cast<size_t>(share.memory)] += bytes;
    }
    // Each device has a peak of its own.
    for (const recording::DeviceSiteRecord& site : DeviceSites(image)) {
      if (site.device == recording::kHost) continue;
      by_stack[site.stack].stack = site.stack;
      by_stack[site.stack].at_peak[kDevice] += site.at_peak.bytes;
    }
    for (const auto& [stack, site] : by_stack) sites_.push_back(site);
    std::ranges::stable_sort(sites_, std::greater(),
                             [](const AllocationSiteRecord& site) { return Sum(site.at_peak); });
  }

  // Largest at the peak first.
  const std::vector<AllocationSiteRecord>& sites() const { return sites_; }
  Profile& profile() { return profile_; }

  // The interpreter's own frames say something only inside the innermost Python frame.
  std::vector<uint32_t> WholeStack(StackId stack) {
    // Imports pass through every library, and reading all their symbols would take seconds.
    const bool is_import = ImportedPackage(run_, {&image_, stack}).has_value();
    const Line& line = run_.LineOf({&image_, stack});
    const std::string source = run_.SourceOf({&image_, stack});
    std::vector<uint32_t> indices;
    bool in_python = false;
    for (const Frame& frame : run_.FramesOf({&image_, stack}, !is_import)) {
      in_python |= frame.python;
      if (in_python && !frame.python && known::IsInterpreter(frame.module)) continue;
      indices.push_back(IndexOf(frame));
      if (frame.line == line.line && frame.file == line.file) {
        profile_.frames[indices.back()].source = source;
      }
    }
    return indices;
  }

  std::vector<uint32_t> BlamedFrame(StackId stack) {
    const Frame* frame = FrameToBlame(run_.FramesOf({&image_, stack}, false));
    if (frame == nullptr) return {};
    const uint32_t index = IndexOf(*frame);
    profile_.frames[index].source = run_.SourceOf({&image_, stack});
    return {index};
  }

 private:
  uint32_t IndexOf(const Frame& frame) {
    const auto [entry, is_new] = indices_.try_emplace(
        {frame.function, frame.file, frame.line, frame.module}, profile_.frames.size());
    if (is_new) profile_.frames.push_back({frame});
    return entry->second;
  }

  Run& run_;
  const Recording& image_;
  Profile profile_;
  std::vector<AllocationSiteRecord> sites_;
  // The keys point into the run's frames.
  absl::flat_hash_map<std::tuple<std::string_view, std::string_view, int, std::string_view>,
                      uint32_t>
      indices_;
};

Allocation AllocationOf(const AllocationSiteRecord& site) {
  return {
      .at_peak = site.at_peak, .total_blocks = site.total_blocks, .total_bytes = site.total_bytes};
}

void Fold(const Allocation& part, Allocation& whole) {
  whole.folded_stacks += std::max<uint64_t>(part.folded_stacks, 1);
  whole.total_blocks += part.total_blocks;
  whole.total_bytes += part.total_bytes;
  for (size_t kind = 0; kind < part.at_peak.size(); ++kind) {
    whole.at_peak[kind] += part.at_peak[kind];
  }
}

struct KnownBlock {
  StackId stack{};
  uint64_t size = 0;
  ProgramTime born{};
};

// The largest of the blocks that stood at the peak, and that a snapshot saw or that never died.
std::multimap<StackId, KnownBlock> BlocksAtPeak(const Recording& image) {
  const ProgramTime peak = image.header.peak.time;
  std::vector<KnownBlock> blocks;
  absl::flat_hash_set<recording::BlockId> seen;
  for (const recording::Snapshot& snapshot : image.snapshots) {
    if (snapshot.record.moment == recording::Moment::kCollection) continue;
    for (const HeldBlock& block : snapshot.blocks) {
      if (block.born <= peak && (!block.died.IsSet() || block.died >= peak) &&
          seen.insert(block.id).second) {
        blocks.push_back({block.stack, block.size, block.born});
      }
    }
  }
  for (const recording::BlockRecord& block : image.live_blocks) {
    if (block.born <= peak && seen.insert(block.id).second) {
      blocks.push_back({block.stack, block.size, block.born});
    }
  }
  std::ranges::stable_sort(blocks, std::greater(), &KnownBlock::size);
  blocks.resize(std::min(blocks.size(), kMostPieces));
  std::multimap<StackId, KnownBlock> by_stack;
  for (const KnownBlock& block : blocks) by_stack.emplace(block.stack, block);
  return by_stack;
}

}  // namespace

std::vector<const Recording*> ProcessesBySize(const Run& run) {
  std::vector<const Recording*> images = run.images();
  std::map<const Recording*, uint64_t> sizes;
  for (const Recording* image : images) {
    sizes[image] = PeakOf(image->header.peak).HostTotal() + DevicePeak(*image);
  }
  std::ranges::stable_sort(images, std::greater(),
                           [&](const Recording* image) { return sizes.at(image); });
  std::set<std::pair<std::string, int64_t>> seen;
  std::vector<const Recording*> largest;
  for (const Recording* image : images) {
    if (seen.emplace(image->host, image->header.pid).second) largest.push_back(image);
  }
  return largest;
}

Profile FoldedProfile(Run& run, const Recording& image, size_t most) {
  Builder builder(run, image);
  std::vector<Allocation>& allocations = builder.profile().allocations;
  uint64_t total = 0;
  for (const AllocationSiteRecord& site : builder.sites()) total += Sum(site.at_peak);
  const auto is_wide = [&](const Allocation& each) {
    return Sum(each.at_peak) >= total / kNarrowestShare;
  };

  std::map<LineKey, std::pair<Allocation, StackId>> by_line;
  for (const AllocationSiteRecord& site : builder.sites()) {
    Allocation allocation = AllocationOf(site);
    if (Sum(site.at_peak) == 0) break;
    if (allocations.size() < most && is_wide(allocation)) {
      allocation.frames = builder.WholeStack(site.stack);
      allocations.push_back(std::move(allocation));
    } else {
      auto& [line, stack] = by_line[run.LineOf({&image, site.stack}).Key()];
      Fold(allocation, line);
      stack = site.stack;
    }
  }
  std::multimap<uint64_t, std::pair<Allocation, StackId>*, std::greater<>> lines;
  for (auto& [key, line] : by_line) lines.emplace(Sum(line.first.at_peak), &line);
  Allocation rest;
  size_t kept = 0;
  for (const auto& [bytes, line] : lines) {
    if (++kept <= most && is_wide(line->first)) {
      line->first.frames = builder.BlamedFrame(line->second);
      allocations.push_back(std::move(line->first));
    } else {
      Fold(line->first, rest);
    }
  }
  if (rest.folded_stacks > 0) allocations.push_back(std::move(rest));
  return std::move(builder.profile());
}

Profile WholeProfile(Run& run, const Recording& image) {
  Builder builder(run, image);
  const RunClock clock(run);
  const std::multimap<StackId, KnownBlock> blocks = BlocksAtPeak(image);
  std::vector<Allocation>& allocations = builder.profile().allocations;
  std::map<StackId, size_t> indices;
  for (const AllocationSiteRecord& site : builder.sites()) {
    Allocation allocation = AllocationOf(site);
    allocation.frames = builder.WholeStack(site.stack);
    for (int kind = 0; kind < recording::kMemoryKinds; ++kind) {
      uint64_t left = site.at_peak[kind];
      const auto take = [&](uint64_t size, ProgramTime born) {
        const uint64_t bytes = std::min(left, size);
        if (bytes > 0) allocation.pieces.push_back({kind, bytes, clock.SecondsOf(image, born)});
        left -= bytes;
      };
      for (auto [block, end] = blocks.equal_range(site.stack); block != end; ++block) {
        take(block->second.size, block->second.born);
      }
      take(left, site.first_born);
    }
    indices[site.stack] = allocations.size();
    allocations.push_back(std::move(allocation));
  }
  // The stack of a segment, or of a refused request, has allocated no block.
  builder.profile().traces = TracesOf(run, image, [&](StackId stack) {
    const auto [entry, is_new] = indices.try_emplace(stack, allocations.size());
    if (is_new) allocations.push_back({.frames = builder.WholeStack(stack)});
    return entry->second;
  });
  return std::move(builder.profile());
}

}  // namespace whoholds::analysis
