// `cycle`: blocks that only unreachable Python objects held.

#include <algorithm>
#include <map>

#include "analysis/detect.h"
#include "analysis/detectors/shared/finding_lines.h"
#include "analysis/detectors/shared/lifetimes.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/heap/rings.h"
#include "analysis/most_at_once.h"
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
  uint64_t bytes = 0;  // In all.
  uint64_t count = 0;
  uint64_t collections = 0;
  uint64_t oldest = 0;
  uint64_t most_at_once = 0;
  uint64_t at_peak = 0;
  bool has_uncollected = false;
  const Heap* heap = nullptr;
  std::vector<Ring> rings;
};

void AddCollected(Run& run, const Recording& image, std::vector<GarbagePart>& parts) {
  for (const recording::CollectedRecord& record : image.collected) {
    const uint64_t most = record.most_at_once != 0
                              ? record.most_at_once
                              : record.bytes / std::max<uint64_t>(record.collections, 1);
    const uint64_t at_peak = record.most_at_once != 0 ? record.at_peak : most;
    GarbagePart& part = parts.emplace_back(
        GarbagePart{{&image, record.stack},
                    record.memory,
                    record.bytes,
                    record.count,
                    record.collections,
                    record.oldest,
                    most,
                    record.peak_serial == image.header.peak.serial ? at_peak : 0});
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
              .has_uncollected = true,
              .heap = last,
              .rings = FindRings(*last, block.node, kMostRings)};
    part.most_at_once = part.bytes += HeldBytes(block);
    ++part.count;
    part.oldest = std::max(part.oldest, EndOfProgram(image).Since(block.born));
    const ProgramTime peak = image.header.peak.time;
    if (block.born <= peak && (!block.died.IsSet() || block.died >= peak))
      part.at_peak += HeldBytes(block);
  }
  for (auto& [stack, part] : by_stack) {
    // A script that runpy has finished leaves its globals in a cycle with its functions.
    const bool is_script =
        !part.rings.empty() && std::ranges::any_of(part.rings[0].loop, [&](const GraphEdge* edge) {
          return last->LabelOf(*edge) == ".__globals__";
        });
    if (part.rings.empty() || is_script) continue;
    const auto collected = std::ranges::find(parts, part.stack, &GarbagePart::stack);
    if (collected == parts.end()) {
      parts.push_back(std::move(part));
      continue;
    }
    collected->bytes += part.bytes;
    collected->count += part.count;
    collected->oldest = std::max(collected->oldest, part.oldest);
    collected->at_peak += part.at_peak;
    collected->most_at_once = std::max({collected->most_at_once, part.bytes, collected->at_peak});
    collected->has_uncollected = true;
    if (collected->rings.empty())
      std::tie(collected->heap, collected->rings) = std::pair(part.heap, part.rings);
  }
}

// Nothing marks when an object becomes garbage, but snapshots show when it was still in use.
struct Use {
  const HeldBlock* block = nullptr;
  bool needs_whole_heap = false;  // Only a walk of all objects reached it.
  ProgramTime missed;             // The first later snapshot that did not.
};

// The snapshot that follows up a new high may come just after the last frames have returned.
bool IsAtExit(const Recording& image, const recording::SnapshotRecord& record) {
  return record.moment == Moment::kTeardown ||
         (record.moment == Moment::kPlateau && image.header.teardown.IsSet() &&
          EndOfProgram(image).Since(record.time) < policy::kLasting);
}

std::map<recording::BlockId, Use> UsesOfGarbage(Run& run, const Recording& image,
                                                const std::set<StackRef>& stacks) {
  std::map<recording::BlockId, Use> uses;
  std::set<recording::BlockId> left_at_end;
  for (const Heap& heap : run.HeapsOf(image)) {
    const recording::SnapshotRecord& record = heap.record();
    if (record.moment == Moment::kCollection) continue;
    for (auto& [id, use] : uses) {
      const bool would_see =
          record.cut_short == 0 && (record.whole_heap != 0 || !use.needs_whole_heap);
      const bool is_there = !use.block->died.IsSet() || use.block->died > record.time;
      if (would_see && is_there && !IsAtExit(image, record) && !use.missed.IsSet())
        use.missed = record.time;
    }
    std::vector<bool> by_users;
    heap.Reach(
        Heap::kRoot,
        [](const GraphEdge& edge) {
          return !IsRoot(edge.kind) || edge.kind == EdgeKind::kUserRoot;
        },
        by_users);
    for (const HeldBlock& block : heap.blocks()) {
      if (!stacks.contains({&image, block.stack})) continue;
      if (!heap.IsAlive(block.node)) {
        left_at_end.insert(block.id);
        continue;
      }
      const bool is_librarys = record.whole_heap != 0 && !by_users[block.node];
      uses[block.id] = {&block, is_librarys, {}};
    }
  }
  std::erase_if(uses, [&](const auto& entry) {
    return (entry.second.block->fate & recording::kCollected) == 0 &&
           !left_at_end.contains(entry.first);
  });
  return uses;
}

// Garbage is a fault only if it waited. What was in use until the program's last frames returned,
// or until just before a collection, did not.
void SubtractInUse(Run& run, const Recording& image, std::vector<GarbagePart>& parts) {
  std::set<StackRef> stacks;
  for (const GarbagePart& part : parts) stacks.insert(part.stack);
  if (stacks.empty()) return;
  std::map<StackRef, uint64_t> to_the_last;
  std::map<StackRef, uint64_t> at_peak;
  const ProgramTime peak = image.header.peak.time;
  for (const auto& [id, use] : UsesOfGarbage(run, image, stacks)) {
    const HeldBlock& block = *use.block;
    if (!use.missed.IsSet()) to_the_last[{&image, block.stack}] += HeldBytes(block);
    if (block.born <= peak &&
        (use.missed.IsSet() ? use.missed > peak : !block.died.IsSet() || block.died > peak))
      at_peak[{&image, block.stack}] += HeldBytes(block);
  }
  for (GarbagePart& part : parts) {
    if (to_the_last[part.stack] > policy::kInUseUntilCollected.Of(part.bytes)) part.bytes = 0;
    part.at_peak = SaturatingSub(part.at_peak, at_peak[part.stack]);
  }
}

// Garbage piles up and is collected again and again, so what there was at the peak stands for all
// the stack's time.
HeldSpan SpanOf(const GarbagePart& part) {
  const Recording& image = *part.stack.recording;
  const auto [begin, end] = PeriodOfStack(image, part.stack.id);
  HeldSpan span =
      analysis::SpanOf(image, begin, part.has_uncollected ? ProgramTime() : end, part.most_at_once);
  if (part.memory < Memory::kPinned &&
      span.time.Contains(image.OnMachineClock(image.header.peak.time)))
    span.bytes = part.at_peak;
  return span;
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
    part.most_at_once = std::min(part.most_at_once, part.bytes);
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
  if (ring.how == Cut::kHook) return Cause::kHookCycle;
  if (has(EdgeKind::kFrame)) return Cause::kTracebackCycle;
  if (has(EdgeKind::kGradFn)) return Cause::kAutogradCycle;
  if (ring.how == Cut::kClose) return Cause::kUnclosedCycle;
  if (ring.how == Cut::kLibrarys) return Cause::kLibraryCycle;
  const bool cuts_closure =
      has(EdgeKind::kClosure) && heap.LabelOf(*ring.cut).starts_with("closure ");
  return cuts_closure ? Cause::kClosureCycle : Cause::kObjectCycle;
}

uint64_t MostTogether(const Trees& trees, const std::vector<const GarbagePart*>& parts) {
  const auto period_of = [&](const GarbagePart* part) {
    const Lifespan time = SpanOf(*part).time;
    return Lifespan{time.begin,
                    std::max(time.begin, std::min(time.end, trees.EndOf(*part->stack.recording)))};
  };
  uint64_t bytes = 0;
  for (const GarbagePart* part : MostAtOnce(parts, &GarbagePart::most_at_once, period_of))
    bytes += part->most_at_once;
  // The stacks of one process need not have had their most at one time.
  std::map<const Recording*, uint64_t> peaks;
  for (const GarbagePart* part : parts) {
    if (part->memory >= Memory::kPinned) return bytes;
    uint64_t& peak = peaks[part->stack.recording];
    peak = std::max(
        {peak, part->most_at_once, recording::Sum(part->stack.recording->header.peak.kernel)});
  }
  uint64_t bound = 0;
  for (const auto& [image, peak] : peaks) bound += peak;
  return std::min(bytes, bound);
}

Finding ToFinding(Run& run, std::vector<const GarbagePart*> parts, uint64_t bytes) {
  std::ranges::stable_sort(parts, std::greater(), &GarbagePart::bytes);
  Finding finding{.cause = Cause::kCycleWithoutPath,
                  .level = Level::kConfirmed,
                  .memory = parts[0]->memory,
                  .bytes = bytes};
  std::vector<StackRef> stacks;
  for (const GarbagePart* part : parts) {
    finding.total_bytes += part->bytes;
    finding.burden.spans.push_back(SpanOf(*part));
    finding.burden.stacks.emplace(part->stack.recording, part->stack.id);
    finding.burden.counts_regardless |= run.IsAsker(*part->stack.recording);
    finding.count += part->count;
    finding.seconds = std::max(finding.seconds, Seconds(part->oldest));
    finding.at_peak |= part->at_peak > 0;
    finding.facts.collections = std::max(finding.facts.collections, part->collections);
    finding.facts.has_uncollected |= part->has_uncollected;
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
  const Node owner = first.loop[0]->from;
  finding.facts.owner = heap.NameOf(owner);
  if (first.how == Cut::kClose || first.how == Cut::kLibrarys)
    finding.facts.library.package = heap.LibraryOf(owner);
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
    SubtractInUse(run, *image, parts);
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
    const uint64_t bytes = MostTogether(inquiry.trees, group);
    if (inquiry.IsLargeEnough(bytes)) findings.push_back(ToFinding(run, group, bytes));
  }
  return findings;
}

}  // namespace whoholds::analysis::cycle
