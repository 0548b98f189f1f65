// `retained`: growth that is no pile of blocks, but a container of small objects or one buffer.

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/detect.h"
#include "analysis/detectors/shared/group_lines.h"
#include "analysis/detectors/shared/lifetimes.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/policy.h"
#include "analysis/words.h"

namespace whoholds::analysis::steady_growth {
namespace {

template <typename Time>
struct Measurement {
  Time time;
  uint64_t bytes;
};

// The sizes since it last shrank, if they rise near a straight line and go on until near the end.
template <typename Time>
std::span<const Measurement<Time>> SteadyPart(const std::vector<Measurement<Time>>& all, Time end,
                                              uint64_t min_finding) {
  std::span sizes(all);
  size_t start = sizes.size() - 1;
  while (start > 0 && sizes[start - 1].bytes <= sizes[start].bytes) --start;
  sizes = sizes.subspan(start);
  const uint64_t span = sizes.back().time.Since(sizes.front().time);
  const uint64_t growth = sizes.back().bytes - sizes.front().bytes;
  if (sizes.size() < policy::kFewestMeasurements || span < policy::kShortestGrowth ||
      growth < std::max<uint64_t>(min_finding, 1) ||
      sizes.back().time + policy::kLongestPauseAtEnd.Of(span) < end) {
    return {};
  }
  const bool straight = std::ranges::all_of(sizes, [&](const Measurement<Time>& size) {
    const double by_time = static_cast<double>(size.time.Since(sizes.front().time)) / span;
    const double by_size = static_cast<double>(size.bytes - sizes.front().bytes) / growth;
    return std::abs(by_time - by_size) <= policy::kFurthestFromStraight;
  });
  return straight ? sizes : sizes.first(0);
}

template <typename Time>
Finding Growing(const Recording& image, std::span<const Measurement<Time>> sizes, Cause cause) {
  const double seconds = Seconds(sizes.back().time.Since(sizes.front().time));
  const auto growth = static_cast<double>(sizes.back().bytes - sizes.front().bytes);
  return {.cause = cause,
          .level = Level::kSuspected,
          .memory = Memory::kPrivate,
          .bytes = sizes.back().bytes,
          .count = 1,
          .seconds = seconds,
          .pids = {image.header.pid},
          .facts = {.bytes_per_second = growth / seconds}};
}

void AddGroups(Run& run, const Recording& image, uint64_t min_finding,
               std::vector<Finding>& findings) {
  std::map<std::string, std::pair<std::vector<Measurement<MachineTime>>, recording::ObjectGroup>>
      by_path;
  for (const auto& [record, tail] : image.All<recording::CountedGroupRecord>()) {
    // A count that was cut short would follow the growth of the budget, and not of the group.
    if (record.cut_short != 0 || record.is_librarys != 0) continue;
    auto& [sizes, last] = by_path[std::string(tail.substr(0, tail.find('\0')))];
    sizes.push_back({record.group.time, record.group.bytes});
    last = record.group;
  }
  const MachineTime end = image.timeline.empty() ? MachineTime() : image.timeline.back().time;
  for (const auto& [path, entry] : by_path) {
    const auto& [sizes, last] = entry;
    const std::span steady = SteadyPart(sizes, end, min_finding);
    if (steady.empty() || IsFromImport(run, image, last.lines)) continue;
    Finding finding = Growing(image, steady, Cause::kGrowingGroup);
    finding.count = last.objects;
    for (size_t i = 0; i < steady.size(); ++i)
      finding.burden.spans.push_back(
          {&image,
           {i == 0 ? steady[0].time : steady[i - 1].time, MachineTime::Max()},
           steady[i].bytes - (i == 0 ? 0 : steady[i - 1].bytes)});
    finding.holders = {path};
    finding.sites = SitesOfGroup(run, image, last.lines, path, run.UserSourcesOf(image));
    findings.push_back(std::move(finding));
  }
}

// As `history = torch.cat([history, new])` makes, or a bytearray that is added to.
void AddBuffers(Run& run, const Recording& image, uint64_t min_finding,
                std::vector<Finding>& findings) {
  struct Buffer {
    std::vector<Measurement<ProgramTime>> sizes;
    const Heap* heap = nullptr;
    const HeldBlock* block = nullptr;
  };
  std::map<std::pair<recording::StackId, std::string>, Buffer> buffers;
  for (const Heap& heap : run.HeapsOf(image)) {
    if (heap.record().moment == recording::Moment::kCollection) continue;
    std::map<recording::StackId, std::vector<const HeldBlock*>> by_stack;
    for (const HeldBlock& block : heap.blocks()) {
      if (heap.IsAlive(block.node) && block.size >= policy::kSmallestPart.Of(min_finding) &&
          (block.fate & (recording::kFromFile | recording::kMapping)) == 0) {
        by_stack[block.stack].push_back(&block);
      }
    }
    for (const auto& [stack, blocks] : by_stack) {
      if (blocks.size() > policy::kMostBlocksOfOneBuffer) continue;
      for (const HeldBlock* block : blocks) {
        Buffer& buffer = buffers[{stack, ReferenceText(heap, heap.PathTo(block->node))}];
        if (buffer.sizes.empty() || buffer.sizes.back().bytes != block->size)
          buffer.sizes.push_back({heap.record().time, block->size});
        std::tie(buffer.heap, buffer.block) = std::pair(&heap, block);
      }
    }
  }
  for (const auto& [key, buffer] : buffers) {
    const std::span steady = SteadyPart(buffer.sizes, image.header.last_event, min_finding);
    if (steady.empty()) continue;
    const std::string path = PathText(*buffer.heap, buffer.heap->PathTo(buffer.block->node));
    // A container's own table is part of its group.
    if (std::ranges::any_of(findings, [&](const Finding& f) { return f.holders[0] == path; }))
      continue;
    Finding finding = Growing(image, steady, Cause::kGrowingBuffer);
    finding.memory = buffer.block->memory;
    finding.burden.spans = {SpanOf(image, steady.front().time, buffer.block->died, finding.bytes)};
    finding.burden.stacks.emplace(&image, key.first);
    finding.holders = {path};
    run.AddSite(finding.sites, {&image, key.first}, SiteRole::kAllocated);
    findings.push_back(std::move(finding));
  }
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) {
  std::vector<Finding> all;
  std::map<std::vector<std::string>, std::vector<std::pair<const Recording*, uint64_t>>> parts;
  for (const Recording* image : inquiry.images) {
    std::vector<Finding> findings;
    AddGroups(inquiry.run, *image, inquiry.min_finding, findings);
    AddBuffers(inquiry.run, *image, inquiry.min_finding, findings);
    // The same growth in a worker that ran at the same time adds to the finding.
    for (Finding& finding : findings) {
      uint64_t together = finding.bytes;
      for (const auto& [earlier, bytes] : parts[finding.holders]) {
        if (earlier->host != image->host ||
            earlier->OnMachineClock(earlier->header.last_event) > image->header.started)
          together += bytes;
      }
      parts[finding.holders].emplace_back(image, finding.bytes);
      const auto same = std::ranges::find(all, finding.holders, &Finding::holders);
      if (same == all.end()) {
        all.push_back(std::move(finding));
        continue;
      }
      same->bytes = std::max(same->bytes, together);
      AddOnce(same->pids, image->header.pid, SIZE_MAX);
    }
  }
  return all;
}

}  // namespace whoholds::analysis::steady_growth
