// `cycle`: blocks that only unreachable Python objects held.

#include <algorithm>
#include <map>

#include "analysis/detect.h"
#include "analysis/detectors/shared/finding_lines.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/heap/rings.h"
#include "analysis/policy.h"
#include "analysis/words.h"

namespace whoholds::analysis::cycle {
namespace {

constexpr size_t kMostRings = 3;
constexpr size_t kMostCycleSites = 5;

// The garbage from one stack, in one process.
struct GarbagePart {
  StackRef stack;
  recording::Memory memory{};
  uint64_t bytes = 0;
  uint64_t count = 0;
  uint64_t collections = 0;  // Zero if it was never collected.
  uint64_t oldest = 0;
  bool at_peak = false;
  const Heap* heap = nullptr;
  std::vector<Ring> rings;
};

void AddCollected(Run& run, const Recording& image, std::vector<GarbagePart>& parts) {
  for (const recording::CollectedRecord& record : image.collected) {
    GarbagePart& part =
        parts.emplace_back(GarbagePart{{&image, record.stack},
                                       record.memory,
                                       record.bytes,
                                       record.count,
                                       record.collections,
                                       record.oldest,
                                       record.peak_serial == image.header.peak.serial});
    for (const Heap& heap : run.HeapsOf(image)) {
      if (heap.record().id != record.snapshot) continue;
      part.heap = &heap;
      const auto block = std::ranges::find(heap.blocks(), record.block, &HeldBlock::id);
      if (block != heap.blocks().end()) part.rings = FindRings(heap, block->node, kMostRings);
      if (heap.record().cut_short != 0) break;
      // No edge led to it, so it was inside an object whose fields are unknown.
      for (Node node = 1; node < heap.size() && part.rings.empty(); ++node) {
        if (heap.node(node).kind == recording::NodeKind::kOpaque)
          part.rings = FindRings(heap, node, 1);
      }
      break;
    }
  }
}

// What the last snapshot of the whole heap found unreachable, and no collection freed after it.
void AddUncollected(Run& run, const Recording& image, std::vector<GarbagePart>& parts) {
  const Heap* last = nullptr;
  for (const Heap& heap : run.HeapsOf(image)) {
    if (heap.record().whole_heap != 0) last = &heap;
  }
  if (last == nullptr) return;
  std::map<recording::StackId, GarbagePart> by_stack;
  for (const HeldBlock& block : last->blocks()) {
    // A mapping may have several owners, and no count tells of those that were left out.
    if (last->record().cut_short != 0 && (block.fate & recording::kMapping) != 0) continue;
    const bool stayed = !block.died.IsSet() || last->record().moment == Moment::kTeardown;
    if (last->IsAlive(block.node) || !last->IsOwned(block) || !stayed ||
        (block.fate & recording::kCollected) != 0)
      continue;
    GarbagePart& part = by_stack[block.stack];
    if (part.count == 0)
      part = {.stack = {&image, block.stack},
              .memory = block.memory,
              .heap = last,
              .rings = FindRings(*last, block.node, kMostRings)};
    part.bytes += HeldBytes(block);
    ++part.count;
    part.oldest = std::max(part.oldest, image.header.last_event.Since(block.born));
    part.at_peak |= block.born <= image.header.peak.time &&
                    (!block.died.IsSet() || block.died >= image.header.peak.time);
  }
  for (auto& [stack, part] : by_stack) {
    // A script that runpy has finished leaves its globals in a cycle with its functions.
    const bool is_script =
        !part.rings.empty() && std::ranges::any_of(part.rings[0].loop, [&](const GraphEdge* edge) {
          return last->LabelOf(*edge) == ".__globals__";
        });
    if (!part.rings.empty() && !is_script) parts.push_back(std::move(part));
  }
}

// What was retained first often ends as a cycle, and is reported once, as retained.
void SubtractClaimed(Run& run, const Recording& image, const Claimed& claimed,
                     std::vector<GarbagePart>& parts) {
  std::map<recording::BlockId, const HeldBlock*> blocks;
  for (const Heap& heap : run.HeapsOf(image)) {
    for (const HeldBlock& block : heap.blocks()) {
      if (claimed.contains({&image, block.id})) blocks[block.id] = &block;
    }
  }
  std::map<StackRef, uint64_t> bytes;
  for (const auto& [id, block] : blocks) bytes[{&image, block->stack}] += HeldBytes(*block);
  for (GarbagePart& part : parts) {
    const uint64_t taken = bytes[part.stack];
    part.bytes = taken >= policy::kClaimedOfGarbage.Of(part.bytes) ? 0 : part.bytes - taken;
  }
}

std::string CutText(const Heap& heap, const Ring& ring) {
  const auto cut = std::ranges::find(ring.loop, ring.cut);
  const bool through_dict =
      cut != ring.loop.begin() && (*std::prev(cut))->kind == EdgeKind::kAttributes;
  const bool in_closure =
      heap.LabelOf(*ring.cut).starts_with("closure ") && cut != ring.loop.begin();
  return ReferenceText(heap,
                       Path(through_dict || in_closure ? std::prev(cut) : cut, std::next(cut)));
}

Cause CauseOf(const Heap& heap, const Ring& ring) {
  const auto has = [&](EdgeKind kind) {
    return std::ranges::find(ring.loop, kind, &GraphEdge::kind) != ring.loop.end();
  };
  if (has(EdgeKind::kFrame)) return Cause::kTracebackCycle;
  if (has(EdgeKind::kGradFn)) return Cause::kAutogradCycle;
  const bool cuts_closure =
      has(EdgeKind::kClosure) && heap.LabelOf(*ring.cut).starts_with("closure ");
  return cuts_closure ? Cause::kClosureCycle : Cause::kObjectCycle;
}

Finding ToFinding(Run& run, std::vector<const GarbagePart*> parts) {
  std::ranges::stable_sort(parts, std::greater(), &GarbagePart::bytes);
  Finding finding{
      .cause = Cause::kCycleWithoutPath, .level = Level::kConfirmed, .memory = parts[0]->memory};
  std::vector<StackRef> stacks;
  for (const GarbagePart* part : parts) {
    finding.bytes += part->bytes;
    finding.count += part->count;
    finding.seconds = std::max(finding.seconds, Seconds(part->oldest));
    finding.at_peak |= part->at_peak;
    finding.facts.collections = std::max(finding.facts.collections, part->collections);
    finding.facts.has_uncollected |= part->collections == 0;
    AddOnce(finding.pids, part->stack.recording->header.pid, SIZE_MAX);
    stacks.push_back(part->stack);
  }
  AddLines(run, stacks, SiteRole::kAllocated, kMostCycleSites, finding);

  const auto shown =
      std::ranges::find_if(parts, [](const GarbagePart* part) { return !part->rings.empty(); });
  if (shown == parts.end()) return finding;
  const Heap& heap = *(*shown)->heap;
  const Ring& first = (*shown)->rings[0];
  for (const Ring& ring : (*shown)->rings)
    AddOnce(finding.holders, PathText(heap, ring.loop), kMostRings);
  if (std::ranges::any_of(first.to_goal,
                          [&](const GraphEdge* edge) { return !heap.LabelOf(*edge).empty(); }))
    finding.holders.push_back(PathText(heap, first.to_goal));
  finding.cut = CutText(heap, first);
  finding.freed_by_cut =
      (*shown)->rings.size() == 1 && heap.record().cut_short == 0 ? finding.bytes : 0;
  finding.cause = CauseOf(heap, first);
  Draw(heap, std::array{first.loop, first.to_goal}, first.cut, finding.drawing);
  return finding;
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) {
  Run& run = inquiry.run;
  std::vector<GarbagePart> parts;
  for (const Recording* image : inquiry.images) {
    AddCollected(run, *image, parts);
    if (!inquiry.only_collected) AddUncollected(run, *image, parts);
    SubtractClaimed(run, *image, inquiry.claimed, parts);
  }
  // What a library leaves behind as it is imported is nothing that its user can mend.
  std::erase_if(parts, [&](const GarbagePart& part) {
    return part.bytes == 0 || run.LineOf(part.stack).importing;
  });
  std::ranges::stable_sort(parts, std::greater(), &GarbagePart::bytes);
  // One finding for a line, and for all the lines whose blocks hang from one shape of cycle.
  std::vector<std::vector<const GarbagePart*>> groups;
  std::map<LineKey, size_t> by_line;
  std::map<std::pair<const Recording*, std::string>, size_t> by_shape;
  for (const GarbagePart& part : parts) {
    const auto [line, is_new] = by_line.try_emplace(run.LineOf(part.stack).Key(), groups.size());
    if (is_new && !part.rings.empty()) {
      const std::string shape = WithoutIndices(PathText(*part.heap, part.rings[0].loop));
      line->second =
          by_shape.try_emplace({part.stack.recording, shape}, groups.size()).first->second;
    }
    groups.resize(std::max(groups.size(), line->second + 1));
    groups[line->second].push_back(&part);
  }
  std::vector<Finding> findings;
  for (const auto& group : groups) {
    uint64_t bytes = 0;
    for (const GarbagePart* part : group) bytes += part->bytes;
    if (inquiry.IsLargeEnough(bytes)) findings.push_back(ToFinding(run, group));
  }
  return findings;
}

}  // namespace whoholds::analysis::cycle
