#include "analysis/detectors/shared/suspects.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/detectors/shared/finding_lines.h"
#include "analysis/detectors/shared/lifetimes.h"
#include "analysis/heap/dominators.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/merge.h"
#include "analysis/policy.h"
#include "analysis/run/device_sites.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostSites = 5;
constexpr size_t kMostHolders = 6;

// The suspects of one snapshot that one fix would free.
struct Group {
  const Recording* image;
  const Heap* heap;
  std::vector<Suspect> suspects;
  uint64_t bytes = 0;
  uint64_t extrapolated = 0;  // In blocks from the same stacks that came after the snapshot.

  // The program was asleep or ending, and so not in the middle of a step.
  bool IsSettled() const {
    return heap->record().moment == Moment::kSleep || heap->record().moment == Moment::kTeardown;
  }
};

ProgramTime EndOf(const Recording& image, const HeldBlock& block) {
  return block.died.IsSet() ? block.died : image.header.last_event;
}

// For each live node, the root that its path starts from.
std::vector<const GraphEdge*> RootsOf(const Heap& heap) {
  std::vector<const GraphEdge*> roots(heap.size());
  for (const Node node : std::span(heap.by_distance()).subspan(1)) {
    const GraphEdge* last = heap.LastEdgeTo(node);
    roots[node] = last->from == Heap::kRoot ? last : roots[last->from];
  }
  return roots;
}

// By line first; lines that are mostly held from the same variable then join.
std::vector<Group> GroupSuspects(Run& run, const Recording& image, const Heap& heap,
                                 const std::vector<Suspect>& suspects) {
  std::map<std::tuple<Cause, bool, LineKey>, std::vector<Suspect>> by_line;
  for (const Suspect& suspect : suspects) {
    by_line[{suspect.cause, suspect.confirmed, run.LineOf({&image, suspect.block->stack}).Key()}]
        .push_back(suspect);
  }
  const std::vector<const GraphEdge*> roots = RootsOf(heap);
  std::map<std::tuple<Cause, bool, std::string>, Group> by_root;
  for (auto& [key, members] : by_line) {
    std::map<std::string, uint64_t> shares;
    const auto root_of = [&](const Suspect& suspect) -> const std::string& {
      return heap.LabelOf(*roots[suspect.block->node]);
    };
    for (const Suspect& suspect : members) shares[root_of(suspect)] += suspect.bytes;
    const std::string root =
        std::ranges::max_element(shares, {}, [](const auto& share) { return share.second; })->first;
    Group& group =
        by_root
            .try_emplace({members[0].cause, members[0].confirmed, root}, Group{&image, &heap, {}})
            .first->second;
    for (const Suspect& suspect : members) {
      group.suspects.push_back(suspect);
      group.bytes += suspect.bytes;
    }
    // The first is the one whose path is shown.
    std::ranges::stable_sort(group.suspects, std::greater(), [&](const Suspect& each) {
      return std::pair(root_of(each) == root, each.bytes);
    });
  }
  std::vector<Group> groups;
  groups.reserve(by_root.size());
  for (auto& [key, group] : by_root) groups.push_back(std::move(group));
  return groups;
}

// A busy program gives no snapshot at the top of its growth. Where all but the newest of a stack's
// blocks were suspects, its later ones are taken to have gone the same way.
uint64_t ExtrapolatedBytes(const Group& group) {
  std::map<recording::StackId, std::pair<uint64_t, uint64_t>> suspects;  // Count and size.
  for (const Suspect& suspect : group.suspects) {
    ++suspects[suspect.block->stack].first;
    suspects[suspect.block->stack].second += suspect.block->size;
  }
  uint64_t extrapolated = 0;
  for (const recording::AllocationSiteRecord& site : group.image->allocation_sites) {
    const auto found = suspects.find(site.stack);
    if (found == suspects.end()) continue;
    const auto [count, size] = found->second;
    const auto all = static_cast<uint64_t>(
        std::ranges::count(group.heap->blocks(), site.stack, &HeldBlock::stack));
    if (count >= policy::kFewestToExtrapolate && all <= count + policy::kMostInUse)
      extrapolated += SaturatingSub(site.most_at_once, size);
  }
  return extrapolated;
}

// A snapshot that was cut short proves nothing about a block that the objects it left out may hold.
// Reference counts show where those lead. A mapping has none, and may have several owners.
void DropUnproven(const Heap& heap, std::vector<Suspect>& suspects) {
  if (heap.record().cut_short == 0) return;
  std::vector<bool> is_doubtful;
  heap.Reach(
      Heap::kRoot,
      [](const GraphEdge& edge) {
        return !IsRoot(edge.kind) || edge.kind == EdgeKind::kNativeRoot;
      },
      is_doubtful);
  std::erase_if(suspects, [&](const Suspect& suspect) {
    return is_doubtful[suspect.block->node] || (suspect.block->fate & recording::kMapping) != 0;
  });
}

std::vector<Group> GroupsOf(Run& run, const Recording& image, Judge judge, const Claimed& claimed) {
  std::vector<Group> groups;
  std::map<recording::BlockId, bool> next_verdicts;
  std::map<recording::BlockId, ProgramTime> first_verdicts;
  const auto& heaps = run.HeapsOf(image);
  const auto first = std::ranges::find_if(
      heaps, [](const Heap& heap) { return heap.record().moment != Moment::kCollection; });
  for (auto heap = heaps.rbegin(); heap != heaps.rend(); ++heap) {
    if (heap->record().moment == Moment::kCollection) continue;
    std::vector<Suspect> all = judge(image, *heap);
    DropUnproven(*heap, all);
    // What takes room when a GPU has none counts however soon it goes.
    const bool is_settled = Group{&image, &*heap, {}}.IsSettled() || heap->record().at_refusal != 0;
    // In the middle of a step, a block may be held oddly for a moment. It then counts only if it
    // lasts, or is one of a pile in which one lasts, and if the next snapshot does not clear it.
    std::map<recording::StackId, std::pair<size_t, bool>> piles;
    for (const Suspect& suspect : all) {
      auto& [count, is_old] = piles[suspect.block->stack];
      ++count;
      is_old |= EndOf(image, *suspect.block) >= suspect.block->born + policy::kLasting;
    }
    const auto lasts = [&](const HeldBlock& block) {
      const auto [count, is_old] = piles[block.stack];
      return EndOf(image, block) >= heap->record().time + policy::kLasting ||
             (count >= policy::kSmallestPile && is_old);
    };
    std::vector<Suspect> lasting;
    std::ranges::copy_if(all, std::back_inserter(lasting), [&](const Suspect& suspect) {
      const auto next = next_verdicts.find(suspect.block->id);
      return !claimed.contains({&image, suspect.block->id}) &&
             !run.LineOf({&image, suspect.block->stack}).importing &&
             (is_settled ||
              (lasts(*suspect.block) && (next == next_verdicts.end() || next->second)));
    });
    for (const HeldBlock& block : heap->blocks())
      next_verdicts[block.id] = !heap->IsAlive(block.node);
    for (const Suspect& suspect : all) {
      next_verdicts[suspect.block->id] = true;
      // A watch that begins late reads memory before its first snapshot.
      const bool was_always = (suspect.block->fate & recording::kFromBeforeWatch) != 0 &&
                              &*heap == std::to_address(first) &&
                              heap->record().time < suspect.block->born + policy::kSecond;
      first_verdicts[suspect.block->id] = was_always ? suspect.block->born : heap->record().time;
    }
    if (!lasting.empty())
      std::ranges::move(GroupSuspects(run, image, *heap, lasting), std::back_inserter(groups));
  }
  for (Group& group : groups) {
    for (Suspect& suspect : group.suspects) suspect.since = first_verdicts[suspect.block->id];
  }
  return groups;
}

// The deepest reference whose loss alone would free the most of the group.
void AddCut(const Group& group, const Path& path, Finding& finding) {
  const Dominators dominators(*group.heap);
  constexpr size_t kMostTried = 64;
  uint64_t most = 0;
  size_t depth = 0;
  for (size_t i = 0; i < std::min(path.size(), kMostTried); ++i) {
    // Inside an autograd graph or a traceback lies nothing that a program can drop.
    if (path[i]->kind == EdgeKind::kGradFn || group.heap->NameOf(path[i]->from) == "traceback")
      break;
    if (group.heap->LabelOf(*path[i]).empty() || dominators.FreedByDropping(*path[i]) == 0)
      continue;
    uint64_t bytes = 0;
    for (const Suspect& suspect : group.suspects)
      bytes += dominators.Dominates(path[i]->to, suspect.block->node) ? suspect.bytes : 0;

    if (bytes > 0 && bytes >= most) std::tie(most, depth) = std::pair(bytes, i + 1);
  }
  const GraphEdge* cut =
      most >= policy::kFreedByCut.Of(group.bytes) && depth > 0 ? path[depth - 1] : nullptr;
  if (cut != nullptr) {
    finding.cut = ReferenceText(*group.heap,
                                Path(path.begin(), path.begin() + static_cast<ptrdiff_t>(depth)));
    finding.freed_by_cut = dominators.FreedByDropping(*cut);
  }
  finding.facts.has_several_holders =
      finding.holders.size() > 1 && dominators.FreedByDropping(*path[0]) == 0;
  Draw(*group.heap, {&path, 1}, cut, finding.drawing);
}

// A block is in rightful use at first. That has ended by the first snapshot that shows it held
// wrongly, or when its stack makes the next.
Burden BurdenOf(const Run& run, const Group& group) {
  const Recording& image = *group.image;
  std::vector<Suspect> suspects = group.suspects;
  std::ranges::sort(suspects, std::greater(), [](const Suspect& each) { return each.block->id; });
  Burden burden;
  std::map<recording::StackId, ProgramTime> next_births;
  for (const Suspect& suspect : suspects) {
    const HeldBlock& block = *suspect.block;
    ProgramTime& next = next_births.try_emplace(block.stack, ProgramTime::Max()).first->second;
    const ProgramTime since = std::min(suspect.since, std::exchange(next, block.born));
    burden.spans.push_back(SpanOf(image, since, block.died, suspect.bytes));
    burden.stacks.emplace(&image, block.stack);
    const ProgramTime end = std::min(EndOf(image, block), EndOfProgram(image));
    burden.share_of_run = std::max(burden.share_of_run, ShareOfRun(image, end.Since(block.born)));
  }
  const HeldBlock& first = *group.suspects[0].block;
  burden.spans.push_back(SpanOf(image, group.heap->record().time,
                                PeriodOfStack(image, first.stack).end, group.extrapolated));
  burden.lasts_to_end = LastsToEnd(image, *group.heap, first);
  burden.counts_regardless =
      (run.IsAsker(image) || image.header.ending == Ending::kStopped) && !first.died.IsSet();
  return burden;
}

Finding ToFinding(Run& run, const Group& group) {
  const Suspect& first = group.suspects[0];
  const recording::Header& header = group.image->header;
  Finding finding{.cause = first.cause,
                  .level = ConfirmedIf(first.confirmed),
                  .memory = first.block->memory,
                  .bytes = group.bytes + group.extrapolated,
                  .count = group.suspects.size(),
                  .holders = AllHolders(*group.heap, *first.block, SIZE_MAX),
                  .pids = {header.pid},
                  .facts = {.extrapolated_bytes = group.extrapolated},
                  .burden = BurdenOf(run, group)};
  finding.omitted.holders = CutTo(finding.holders, kMostHolders);
  std::map<LineKey, std::pair<uint64_t, recording::StackId>> lines;
  const std::vector<const GraphEdge*> roots = RootsOf(*group.heap);
  std::set<std::string> named_roots = {group.heap->LabelOf(*roots[first.block->node])};
  const ProgramTime peak = PeakTimeOf(
      *group.image, first.block->gpu != 0 ? std::optional(first.block->gpu - 1) : std::nullopt);
  for (const Suspect& suspect : group.suspects) {
    const HeldBlock& block = *suspect.block;
    auto& [bytes, stack] =
        lines.try_emplace(run.LineOf({group.image, block.stack}).Key(), 0, block.stack)
            .first->second;
    bytes += suspect.bytes;
    finding.seconds =
        std::max(finding.seconds, Seconds(EndOf(*group.image, block).Since(block.born)));
    finding.at_peak |= block.born <= peak && peak <= EndOf(*group.image, block);
    if (!named_roots.insert(group.heap->LabelOf(*roots[block.node])).second) continue;
    if (finding.holders.size() < kMostHolders) {
      AddOnce(finding.holders, PathText(*group.heap, group.heap->PathTo(block.node)), kMostHolders);
    } else {
      ++finding.omitted.holders;
    }
  }
  std::multimap<uint64_t, recording::StackId, std::greater<>> largest;
  for (const auto& [key, line] : lines) largest.insert(line);
  std::vector<StackRef> stacks;
  for (const auto& [bytes, stack] : largest) stacks.push_back({group.image, stack});
  AddLines(run, stacks, SiteRole::kAllocated, kMostSites, finding);
  AddCut(group, group.heap->PathTo(first.block->node), finding);
  return finding;
}

}  // namespace

std::vector<Finding> FindSuspects(Inquiry& inquiry, Judge judge) {
  Run& run = inquiry.run;
  Claimed& claimed = inquiry.claimed;
  std::vector<Finding> findings;
  for (const Recording* image : inquiry.images) {
    std::vector<Group> groups = GroupsOf(run, *image, judge, claimed);
    // Each line is reported from the snapshot that shows it at its worst.
    std::ranges::stable_sort(groups, std::greater(), [](const Group& group) {
      return std::pair(group.bytes, group.IsSettled());
    });
    std::map<std::pair<Cause, LineKey>, const Heap*> reported;
    for (Group& group : groups) {
      const auto key = [&](const Suspect& suspect) {
        return std::pair(suspect.cause, run.LineOf({image, suspect.block->stack}).Key());
      };
      const bool repeats = std::ranges::any_of(group.suspects, [&](const Suspect& suspect) {
        const auto earlier = reported.find(key(suspect));
        return (earlier != reported.end() && earlier->second != group.heap) ||
               claimed.contains({image, suspect.block->id});
      });
      if (repeats) continue;
      if (!group.IsSettled() && group.heap->record().cut_short == 0)
        group.extrapolated = ExtrapolatedBytes(group);
      for (const Suspect& suspect : group.suspects) reported[key(suspect)] = group.heap;
      if (group.bytes + group.extrapolated < inquiry.min_finding) continue;
      for (const Suspect& suspect : group.suspects) claimed.emplace(image, suspect.block->id);
      AddOrMerge(ToFinding(run, group), findings);
    }
  }
  return findings;
}

}  // namespace whoholds::analysis
