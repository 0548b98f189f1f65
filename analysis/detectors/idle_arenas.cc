// `unreleased`: a library's arenas grew for one call, and most of them was not written again.

#include <algorithm>
#include <set>

#include "analysis/detect.h"

#include "analysis/detectors/shared/finding_lines.h"
#include "analysis/detectors/shared/lifetimes.h"
#include "analysis/merge.h"
#include "analysis/policy.h"
#include "analysis/words.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis::idle_arenas {
namespace {

using recording::ArenaRecord;

constexpr size_t kMostArenaLines = 2;

// A call's results may lie in the arena, where they are read and never written.
uint64_t BytesOfResults(Run& run, const Recording& image, const ArenaRecord& arena) {
  uint64_t most = 0;
  for (const Heap& heap : run.HeapsOf(image)) {
    const auto block = std::ranges::find(heap.blocks(), arena.block, &HeldBlock::id);
    if (block == heap.blocks().end()) continue;
    std::set<std::pair<uint64_t, uint64_t>> views;
    for (const GraphEdge* edge : heap.Into(block->node))
      views.emplace(heap.node(edge->from).view_address, heap.node(edge->from).view_bytes);
    uint64_t bytes = 0;
    for (const auto& [address, size] : views) bytes += size;
    most = std::max(most, bytes);
  }
  return most;
}

struct IdlePart {
  uint64_t bytes = 0;
  ProgramTime since;
};

IdlePart IdlePartOf(Run& run, const Recording& image, const ArenaRecord& arena) {
  IdlePart idle;
  // The arenas that it makes while it loads a model hold the weights.
  if (run.LibraryCallOf({&image, arena.stack}).function != known::kInferenceFunction) return idle;
  for (const ProgramTime changed : arena.changed) {
    if (!changed.IsSet() ||
        ShareOfRun(image, arena.checked.Since(changed)) < policy::kUnreleasedOfRun)
      continue;
    idle.bytes += arena.size / arena.changed.size();
    idle.since = std::max(idle.since, changed);
  }
  if (run.WholeHeapBetween(image, idle.since, ProgramTime::Max()) == nullptr) return {};
  idle.bytes = SaturatingSub(idle.bytes, BytesOfResults(run, image, arena));
  return idle;
}

// Calls with equal inputs write equal bytes, so an arena that they all use would look idle.
ProgramTime LastChange(const Recording& image) {
  ProgramTime last;
  for (const auto& [arena, tail] : image.All<ArenaRecord>()) last = std::max(last, arena.rewritten);
  return last;
}

std::optional<Finding> FindingOf(Inquiry& inquiry, const Recording& image) {
  Run& run = inquiry.run;
  const ProgramTime last_change = LastChange(image);
  Finding finding{.cause = Cause::kIdleArenas,
                  .level = Level::kSuspected,
                  .memory = Memory::kPrivate,
                  .pids = {image.header.pid}};
  std::vector<StackRef> stacks;
  for (const auto& [arena, tail] : image.All<ArenaRecord>()) {
    const IdlePart idle = IdlePartOf(run, image, arena);
    if (idle.bytes == 0 ||
        ShareOfRun(image, last_change.Since(idle.since)) < policy::kUnreleasedOfRun ||
        inquiry.claimed_stacks.contains({&image, arena.stack}))
      continue;
    const HeldSpan& span = finding.burden.spans.emplace_back(
        SpanOf(image, idle.since, PeriodOfStack(image, arena.stack).end, idle.bytes));
    finding.at_peak |= span.time.Contains(image.OnMachineClock(image.header.peak.time));
    finding.bytes += idle.bytes;
    ++finding.count;
    finding.seconds = std::max(finding.seconds, Seconds(arena.checked.Since(idle.since)));
    stacks.push_back({&image, arena.stack});
  }
  if (stacks.empty() || finding.bytes < policy::kLeastUnreleased * inquiry.min_finding)
    return std::nullopt;
  // A server would keep them for good.
  finding.burden.counts_regardless = image.header.ending != Ending::kExit;
  finding.facts.library = run.LibraryCallOf(stacks[0]);
  AddLines(run, stacks, SiteRole::kAllocated, kMostArenaLines, finding);
  return finding;
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) {
  std::vector<Finding> findings;
  for (const Recording* image : inquiry.images) {
    if (auto finding = FindingOf(inquiry, *image)) AddOrMerge(*std::move(finding), findings);
  }
  return findings;
}

}  // namespace whoholds::analysis::idle_arenas
