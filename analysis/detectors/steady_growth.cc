#include "analysis/detectors/steady_growth.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "analysis/detectors/group_lines.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kFewestLooks = 4;
constexpr uint64_t kShortestGrowth = 2'000'000'000;
constexpr const char* kAdvice =
    "If it is not all needed, keep summaries, write it out, or bound the container "
    "(collections.deque(maxlen=...)).";

struct Look {
  uint64_t time;
  uint64_t bytes;
};

// The looks since it last shrank, if they rise near a straight line and go on until near the end.
std::span<const Look> SteadyPart(std::span<const Look> looks, uint64_t end, uint64_t min_finding) {
  size_t start = looks.size() - 1;
  while (start > 0 && looks[start - 1].bytes <= looks[start].bytes) --start;
  looks = looks.subspan(start);
  const uint64_t span = SaturatingSub(looks.back().time, looks.front().time);
  const uint64_t growth = looks.back().bytes - looks.front().bytes;
  if (looks.size() < kFewestLooks || span < kShortestGrowth ||
      growth < std::max<uint64_t>(min_finding, 1) || looks.back().time + (span / 3) < end) {
    return {};
  }
  const bool straight = std::ranges::all_of(looks, [&](const Look& look) {
    const double by_time = static_cast<double>(SaturatingSub(look.time, looks.front().time)) / span;
    const double by_size = static_cast<double>(look.bytes - looks.front().bytes) / growth;
    return std::abs(by_time - by_size) <= 0.3;
  });
  return straight ? looks : std::span<const Look>();
}

Finding Growing(const Recording& image, std::span<const Look> looks, const std::string& what) {
  const double seconds = Seconds(looks.back().time - looks.front().time);
  const double mebibytes = static_cast<double>(looks.back().bytes - looks.front().bytes) / kMiB;
  return {.kind = "retained",
          .level = "suspected",
          .memory = "private",
          .bytes = looks.back().bytes,
          .count = 1,
          .seconds = seconds,
          .detail = what + ", still growing",
          .pids = {image.header.pid},
          .evidence = absl::StrFormat("it grew steadily, by %.1f MiB a minute, until the run ended",
                                      mebibytes * 60 / seconds),
          .advice = kAdvice};
}

void AddGroups(Graph& graph, const Recording& image, uint64_t min_finding,
               std::vector<Finding>& findings) {
  std::map<std::string, std::pair<std::vector<Look>, recording::ObjectGroup>> by_path;
  for (const auto& [record, path] : image.All<recording::CountedGroupRecord>()) {
    auto& [looks, last] = by_path[std::string(path)];
    looks.push_back({record.group.time, record.group.bytes});
    last = record.group;
  }
  const uint64_t end = image.timeline.empty() ? 0 : image.timeline.back().time;
  for (const auto& [path, entry] : by_path) {
    const auto& [looks, last] = entry;
    const std::span steady = SteadyPart(looks, end, min_finding);
    if (steady.empty() || IsFromImport(graph, image, last.lines)) continue;
    Finding finding = Growing(image, steady, Counted(last.objects, "small object"));
    finding.count = last.objects;
    finding.holders = {path};
    finding.sites = SitesOfGroup(graph, image, last.lines, path, graph.UserSourcesOf(image));
    findings.push_back(std::move(finding));
  }
}

// As `history = torch.cat([history, new])` makes, or a bytearray that is added to.
void AddBuffers(Graph& graph, const Recording& image, uint64_t min_finding,
                std::vector<Finding>& findings) {
  struct Buffer {
    std::vector<Look> looks;
    const Heap* heap = nullptr;
    const HeldBlock* block = nullptr;
  };
  std::map<std::pair<recording::StackId, std::string>, Buffer> buffers;
  for (const Heap& heap : graph.HeapsOf(image)) {
    if (heap.record().moment == recording::Moment::kCollection) continue;
    std::map<recording::StackId, std::vector<const HeldBlock*>> by_stack;
    for (const HeldBlock& block : heap.blocks()) {
      if (heap.IsAlive(block.node) && block.size >= min_finding / 8 &&
          (block.fate & (recording::kFromFile | recording::kMapping)) == 0) {
        by_stack[block.stack].push_back(&block);
      }
    }
    for (const auto& [stack, blocks] : by_stack) {
      if (blocks.size() > 2) continue;
      for (const HeldBlock* block : blocks) {
        Buffer& buffer = buffers[{stack, ReferenceText(heap, heap.PathTo(block->node))}];
        if (buffer.looks.empty() || buffer.looks.back().bytes != block->size)
          buffer.looks.push_back({heap.record().time, block->size});
        std::tie(buffer.heap, buffer.block) = std::pair(&heap, block);
      }
    }
  }
  for (const auto& [key, buffer] : buffers) {
    const std::span steady = SteadyPart(buffer.looks, image.header.last_event, min_finding);
    if (steady.empty()) continue;
    const std::string path = PathText(*buffer.heap, buffer.heap->PathTo(buffer.block->node));
    // A container's own table is part of its group.
    if (std::ranges::any_of(findings, [&](const Finding& f) { return f.holders[0] == path; }))
      continue;
    Finding finding = Growing(image, steady, "1 buffer");
    finding.memory = NameOf(buffer.block->memory);
    finding.holders = {path};
    graph.AddSite(finding.sites, {&image, key.first}, "allocated");
    findings.push_back(std::move(finding));
  }
}

}  // namespace

std::vector<Finding> FindSteadyGrowth(Graph& graph, uint64_t min_finding) {
  std::vector<Finding> all;
  std::map<std::vector<std::string>, std::vector<std::pair<const Recording*, uint64_t>>> parts;
  for (const Recording* image : graph.images()) {
    std::vector<Finding> findings;
    AddGroups(graph, *image, min_finding, findings);
    AddBuffers(graph, *image, min_finding, findings);
    // The same growth in a worker that ran at the same time adds to the finding.
    for (Finding& finding : findings) {
      uint64_t together = finding.bytes;
      for (const auto& [earlier, bytes] : parts[finding.holders]) {
        if (earlier->host != image->host || earlier->header.last_event > image->header.started)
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

}  // namespace whoholds::analysis
