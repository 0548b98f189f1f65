#include "analysis/detectors/suspects.h"

#include <algorithm>
#include <map>

#include "analysis/heap/dominators.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

using recording::Moment;
using LineKey = decltype(Line().Key());

constexpr uint64_t kLasting = 100'000'000;
constexpr size_t kMostSites = 5;
constexpr size_t kMostHolders = 6;

// The suspects of one snapshot that one fix would free.
struct Group {
  const Recording* image;
  const Heap* heap;
  std::vector<Suspect> suspects;
  uint64_t bytes = 0;
  uint64_t carried = 0;  // In blocks from the same stacks that came after the snapshot.

  bool IsAtRest() const {
    return heap->record().moment == Moment::kSleep || heap->record().moment == Moment::kTeardown;
  }
};

uint64_t EndOf(const Recording& image, const HeldBlock& block) {
  return block.died != 0 ? block.died : image.header.last_event;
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
std::vector<Group> GroupSuspects(Graph& graph, const Recording& image, const Heap& heap,
                                 const std::vector<Suspect>& suspects) {
  std::map<std::tuple<const Shape*, bool, LineKey>, std::vector<Suspect>> by_line;
  for (const Suspect& suspect : suspects) {
    by_line[{suspect.shape, suspect.confirmed, graph.LineOf({&image, suspect.block->stack}).Key()}]
        .push_back(suspect);
  }
  const std::vector<const GraphEdge*> roots = RootsOf(heap);
  std::map<std::tuple<const Shape*, bool, std::string>, Group> by_root;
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
            .try_emplace({members[0].shape, members[0].confirmed, root}, Group{&image, &heap, {}})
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
uint64_t CarriedBytes(const Group& group) {
  std::map<recording::StackId, std::pair<uint64_t, uint64_t>> suspects;  // Count and size.
  for (const Suspect& suspect : group.suspects) {
    ++suspects[suspect.block->stack].first;
    suspects[suspect.block->stack].second += suspect.block->size;
  }
  uint64_t carried = 0;
  for (const recording::AllocationSiteRecord& site : group.image->allocation_sites) {
    const auto found = suspects.find(site.stack);
    if (found == suspects.end()) continue;
    const auto [count, size] = found->second;
    const auto all = static_cast<uint64_t>(
        std::ranges::count(group.heap->blocks(), site.stack, &HeldBlock::stack));
    if (count >= 2 && all <= count + 1) carried += SaturatingSub(site.most_at_once, size);
  }
  return carried;
}

std::vector<Group> GroupsOf(Graph& graph, const Recording& image, Judge judge,
                            const Claimed& claimed) {
  std::vector<Group> groups;
  std::map<recording::BlockId, bool> next_verdicts;
  const auto& heaps = graph.HeapsOf(image);
  for (auto heap = heaps.rbegin(); heap != heaps.rend(); ++heap) {
    if (heap->record().moment == Moment::kCollection) continue;
    const std::vector<Suspect> all = judge(image, *heap);
    const bool at_rest = Group{&image, &*heap, {}}.IsAtRest();
    // In the middle of a step anything may look stray. It must then last, or be one of a pile whose
    // oldest does, and not be cleared by the next snapshot.
    std::map<recording::StackId, std::pair<size_t, bool>> piles;
    for (const Suspect& suspect : all) {
      auto& [count, is_old] = piles[suspect.block->stack];
      ++count;
      is_old |= EndOf(image, *suspect.block) >= suspect.block->born + kLasting;
    }
    const auto lasts = [&](const HeldBlock& block) {
      const auto [count, is_old] = piles[block.stack];
      return EndOf(image, block) >= heap->record().time + kLasting || (count >= 3 && is_old);
    };
    std::vector<Suspect> lasting;
    std::ranges::copy_if(all, std::back_inserter(lasting), [&](const Suspect& suspect) {
      const auto next = next_verdicts.find(suspect.block->id);
      return !claimed.contains({&image, suspect.block->id}) &&
             !graph.LineOf({&image, suspect.block->stack}).importing &&
             (at_rest || (lasts(*suspect.block) && (next == next_verdicts.end() || next->second)));
    });
    for (const HeldBlock& block : heap->blocks())
      next_verdicts[block.id] = !heap->IsAlive(block.node);
    for (const Suspect& suspect : all) next_verdicts[suspect.block->id] = true;
    if (!lasting.empty())
      std::ranges::move(GroupSuspects(graph, image, *heap, lasting), std::back_inserter(groups));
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
  const GraphEdge* cut = most * 2 >= group.bytes && depth > 0 ? path[depth - 1] : nullptr;
  if (cut != nullptr) {
    finding.cut = ReferenceText(*group.heap,
                                Path(path.begin(), path.begin() + static_cast<ptrdiff_t>(depth)));
    finding.freed_by_cut = dominators.FreedByDropping(*cut);
  }
  if (finding.holders.size() > 1 && dominators.FreedByDropping(*path[0]) == 0) {
    finding.advice +=
        " Several references hold this memory: dropping one of them alone frees nothing.";
  }
  Draw(*group.heap, {&path, 1}, cut, finding.drawing);
}

Finding ToFinding(Graph& graph, const Group& group) {
  const Suspect& first = group.suspects[0];
  const recording::Header& header = group.image->header;
  Finding finding{.kind = first.shape->kind,
                  .level = first.confirmed ? "confirmed" : "suspected",
                  .memory = NameOf(first.block->memory),
                  .bytes = group.bytes + group.carried,
                  .count = group.suspects.size(),
                  .detail = Counted(group.suspects.size(), "block") + ", " + first.shape->detail,
                  .holders = AllHolders(*group.heap, *first.block),
                  .pids = {header.pid},
                  .evidence = first.shape->evidence,
                  .advice = first.shape->advice};
  if (group.carried > 0)
    absl::StrAppend(&finding.evidence, "; ", group.carried / kMiB,
                    " MiB of it are later blocks from the same stacks");
  std::map<LineKey, std::pair<uint64_t, recording::StackId>> lines;
  const std::vector<const GraphEdge*> roots = RootsOf(*group.heap);
  std::set<std::string> named_roots = {group.heap->LabelOf(*roots[first.block->node])};
  for (const Suspect& suspect : group.suspects) {
    const HeldBlock& block = *suspect.block;
    auto& [bytes, stack] =
        lines.try_emplace(graph.LineOf({group.image, block.stack}).Key(), 0, block.stack)
            .first->second;
    bytes += suspect.bytes;
    finding.seconds =
        std::max(finding.seconds, Seconds(SaturatingSub(EndOf(*group.image, block), block.born)));
    finding.at_peak |=
        block.born <= header.peak.time && header.peak.time <= EndOf(*group.image, block);
    if (finding.holders.size() < kMostHolders &&
        named_roots.insert(group.heap->LabelOf(*roots[block.node])).second) {
      AddOnce(finding.holders, PathText(*group.heap, group.heap->PathTo(block.node)), kMostHolders);
    }
  }
  std::multimap<uint64_t, recording::StackId, std::greater<>> largest;
  for (const auto& [key, line] : lines) largest.insert(line);
  for (const auto& [bytes, stack] : largest) {
    if (finding.sites.size() < kMostSites)
      graph.AddSite(finding.sites, {group.image, stack}, "allocated");
  }
  AddCut(group, group.heap->PathTo(first.block->node), finding);
  return finding;
}

// The same fault in another process adds to the finding.
void Merge(Finding finding, std::vector<Finding>& findings) {
  const auto key = [](const Finding& each) {
    return std::tuple(each.kind, each.level, each.advice, each.sites[0].file, each.sites[0].line);
  };
  const auto same = std::ranges::find(findings, key(finding), key);
  if (same == findings.end()) return findings.push_back(std::move(finding));
  same->bytes += finding.bytes;
  same->count += finding.count;
  AddOnce(same->pids, finding.pids[0], SIZE_MAX);
}

}  // namespace

std::vector<Finding> FindSuspects(Graph& graph, uint64_t min_finding, Judge judge,
                                  Claimed& claimed) {
  std::vector<Finding> findings;
  for (const Recording* image : graph.images()) {
    std::vector<Group> groups = GroupsOf(graph, *image, judge, claimed);
    // Each line is reported from the snapshot that shows it at its worst.
    std::ranges::stable_sort(groups, std::greater(), [](const Group& group) {
      return std::pair(group.bytes, group.IsAtRest());
    });
    std::map<std::pair<const Shape*, LineKey>, const Heap*> reported;
    for (Group& group : groups) {
      const auto key = [&](const Suspect& suspect) {
        return std::pair(suspect.shape, graph.LineOf({image, suspect.block->stack}).Key());
      };
      const bool repeats = std::ranges::any_of(group.suspects, [&](const Suspect& suspect) {
        const auto earlier = reported.find(key(suspect));
        return (earlier != reported.end() && earlier->second != group.heap) ||
               claimed.contains({image, suspect.block->id});
      });
      if (repeats) continue;
      if (!group.IsAtRest()) group.carried = CarriedBytes(group);
      for (const Suspect& suspect : group.suspects) reported[key(suspect)] = group.heap;
      if (group.bytes + group.carried < min_finding) continue;
      for (const Suspect& suspect : group.suspects) claimed.emplace(image, suspect.block->id);
      Merge(ToFinding(graph, group), findings);
    }
  }
  return findings;
}

}  // namespace whoholds::analysis
