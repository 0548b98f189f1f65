// `retained`: blocks that only a stray reference holds, such as a traceback's or a cache key's.

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "analysis/detect.h"
#include "analysis/detectors/shared/suspects.h"
#include "analysis/policy.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis::stray_reference {
namespace {

constexpr size_t kMostTriedForYoungest = 64;

bool IsCacheWrapper(const Heap& heap, Node node) {
  return heap.NameOf(node) == known::kCacheWrapperType;
}

// Empty for an ordinary reference.
std::optional<Cause> StrayCause(const Heap& heap, const GraphEdge& edge) {
  if (edge.kind == EdgeKind::kFrame) return Cause::kTraceback;
  if (edge.kind == EdgeKind::kGradFn) return Cause::kUnusedAutograd;
  if (edge.kind == EdgeKind::kIdleRoot) return Cause::kIdleThread;
  if (edge.kind == EdgeKind::kKey) return Cause::kCacheKey;
  // A bounded lru_cache refers to each key a second time, from its list.
  if (IsCacheWrapper(heap, edge.from) &&
      std::ranges::count(heap.Into(edge.to), EdgeKind::kKey, &GraphEdge::kind) > 0)
    return Cause::kCacheKey;
  // torch keeps hooks in ordered dictionaries. A tensor's own is the one that it holds by no name.
  if (heap.NameOf(edge.to) != known::kTorchHookTableType) return std::nullopt;
  const bool is_tensors = heap.node(edge.from).view_bytes != 0 && heap.LabelOf(edge).empty();
  if (is_tensors || known::IsOneOf(AttributeName(heap, edge), known::kTorchHookTables))
    return Cause::kHook;
  return std::nullopt;
}

// What a node's path has passed through.
struct Trail {
  std::optional<Cause> cause;  // Of its first stray edge.
  uint32_t root = 0;           // The label.
  bool closure = false;
  bool saved = false;
  bool cache = false;  // One of functools'. Any other dictionary may be meant to own its keys.
};

std::vector<Trail> TrailsOf(const Heap& heap) {
  std::vector<Trail> trails(heap.size());
  for (const Node node : std::span(heap.by_distance()).subspan(1)) {
    const GraphEdge& edge = *heap.LastEdgeTo(node);
    Trail& trail = trails[node] = trails[edge.from];
    if (edge.from == Heap::kRoot) trail.root = edge.label;
    if (!trail.cause) {
      trail.cache |= IsCacheWrapper(heap, edge.from);
      trail.cause = StrayCause(heap, edge);
    }
    trail.closure |= trail.cause && edge.kind == EdgeKind::kClosure;
    trail.saved |= edge.kind == EdgeKind::kSaved;
  }
  return trails;
}

bool IsKeptByNotebook(Cause cause) {
  return cause == Cause::kCellOutput || cause == Cause::kFailedCell;
}

// Returns which nodes are rightly held, and sets the cause of those that a notebook keeps.
std::vector<bool> RightlyHeld(const Heap& heap, std::vector<Trail>& trails) {
  const bool is_notebook =
      std::ranges::any_of(heap.by_distance(), [&](Node node) { return heap.IsOfShell(node); });
  std::vector<bool> in_output(heap.size());
  std::vector<bool> in_exception(heap.size());
  const auto any = [](const GraphEdge&) { return true; };
  const auto outside_shell = [&](const GraphEdge& edge) { return !heap.IsOfShell(edge.from); };
  // The shell has the last three outputs in a dictionary too.
  const auto is_history = [&](const GraphEdge& edge) {
    if (edge.from == Heap::kRoot)
      return known::IsOneOf(heap.LabelOf(edge), known::kOutputHistoryRoots);
    return heap.IsOfShell(heap.LastEdgeTo(edge.from)->from) &&
           known::IsOutputName(AttributeName(heap, edge));
  };
  const auto is_exception = [&](const GraphEdge& edge) {
    return (edge.from == Heap::kRoot &&
            heap.LabelOf(edge).starts_with(known::kLastExceptionRoots)) ||
           (heap.IsOfShell(edge.from) && heap.NameOf(edge.to) == "traceback");
  };
  std::vector<bool> held;
  if (!is_notebook) {
    // The interpreter keeps the exception that ended the program, which is no fault of the program.
    for (const GraphEdge* root : heap.From(Heap::kRoot)) {
      if (is_exception(*root)) heap.Reach(root->to, any, held);
    }
    heap.Reach(Heap::kRoot, [&](const GraphEdge& edge) { return !StrayCause(heap, edge); }, held);
    return held;
  }
  for (const Node node : heap.by_distance()) {
    for (const GraphEdge* edge : heap.From(node)) {
      if (is_history(*edge)) heap.Reach(edge->to, outside_shell, in_output);
      if (is_exception(*edge)) heap.Reach(edge->to, outside_shell, in_exception);
    }
  }
  const auto is_output = [&](const GraphEdge& edge) {
    return is_history(edge) || (heap.IsOutputAlias(edge) && in_output[edge.to]);
  };
  // The shell has references of its own to both.
  heap.Reach(
      Heap::kRoot,
      [&](const GraphEdge& edge) {
        return !StrayCause(heap, edge) && !is_output(edge) && !is_exception(edge) &&
               outside_shell(edge);
      },
      held);
  for (Node node = 0; node < heap.size(); ++node) {
    if (in_exception[node]) trails[node].cause = Cause::kFailedCell;
    if (in_output[node]) trails[node].cause = Cause::kCellOutput;
  }
  return held;
}

// A backward pass leaves a mark on the saved tensors that it reads. It leaves none on a leaf or on
// an attribute of a context, so for those it is enough that a pass ran while they were alive.
bool ServedBackward(const HeldBlock& block, const Trail& trail) {
  return (block.fate & recording::kUsedByBackward) != 0 ||
         (!trail.saved && (block.fate & recording::kOutlivedBackward) != 0);
}

// The blocks that were alive at a refused request, and whether each is of the step that it ended.
using AtRefusal = std::map<Claimed::value_type, bool>;

// A refused request ends a step before its backward pass. That step's graphs are those that hang
// from a variable directly, and the youngest. Those of earlier steps are kept in containers.
void AddInterrupted(const Recording& image, const Heap& heap, AtRefusal& at_refusal) {
  std::vector<bool> reached(heap.size());
  const auto add_graph_of = [&](const GraphEdge* edge) {
    if (std::ranges::count(heap.From(edge->to), EdgeKind::kGradFn, &GraphEdge::kind) == 0)
      return false;
    heap.Reach(edge->to, [](const GraphEdge&) { return true; }, reached);
    return true;
  };
  for (const GraphEdge* root : heap.From(Heap::kRoot)) add_graph_of(root);
  std::vector<HeldBlock> blocks(heap.blocks().begin(), heap.blocks().end());
  std::ranges::sort(blocks, std::greater(), &HeldBlock::id);
  blocks.resize(std::min(blocks.size(), kMostTriedForYoungest));
  for (const HeldBlock& block : blocks) {
    if (std::ranges::any_of(heap.PathTo(block.node), add_graph_of)) break;
  }
  for (const HeldBlock& block : heap.blocks()) {
    at_refusal[{&image, block.id}] |= reached[block.node];
  }
}

std::vector<Suspect> JudgeSnapshot(Run& run, const Recording& image, const Heap& heap,
                                   const AtRefusal& at_refusal) {
  std::vector<Trail> trails = TrailsOf(heap);
  const std::vector<bool> rightly_held = RightlyHeld(heap, trails);
  std::vector<const HeldBlock*> stray;
  std::map<recording::StackId, size_t> counts;
  std::map<uint32_t, double> unused_over_used;  // Bytes in autograd graphs, by root.
  for (const HeldBlock& block : heap.blocks()) {
    const Trail& trail = trails[block.node];
    if (rightly_held[block.node] || !trail.cause || !heap.IsOwned(block)) continue;
    stray.push_back(&block);
    ++counts[block.stack];
    if (trail.cause == Cause::kUnusedAutograd)
      unused_over_used[trail.root] +=
          static_cast<double>(block.size) * (ServedBackward(block, trail) ? -1 : 1);
  }

  // The first call of a function may take another way through the interpreter than the later ones.
  std::set<LineKey> piling_lines;
  for (const auto& [stack, count] : counts) {
    if (count >= policy::kSmallestPile) piling_lines.insert(run.LineOf({&image, stack}).Key());
  }

  std::vector<Suspect> suspects;
  for (const HeldBlock* block : stray) {
    const Trail& trail = trails[block->node];
    const bool piles_up = piling_lines.contains(run.LineOf({&image, block->stack}).Key());
    bool confirmed = trail.cause == Cause::kTraceback || IsKeptByNotebook(*trail.cause) ||
                     (trail.cause == Cause::kCacheKey && trail.cache);
    if (trail.cause == Cause::kHook) {
      // A hook may well need one tensor of its own.
      if (!trail.closure && !piles_up) continue;
      confirmed = trail.closure && piles_up;
    } else if (trail.cause == Cause::kUnusedAutograd) {
      const auto refused = at_refusal.find({&image, block->id});
      const bool was_at_refusal = refused != at_refusal.end();
      if (ServedBackward(*block, trail) || (was_at_refusal && refused->second) ||
          unused_over_used[trail.root] <= 0)
        continue;
      // In a process that was killed, the backward pass may have been about to come.
      confirmed = block->died.IsSet() || image.header.ending != recording::Ending::kUnknown;
      if (!confirmed && image.header.last_event < block->born + policy::kBackwardIsOverdue)
        continue;
      // So it may in a step that was refused memory.
      confirmed &= !was_at_refusal;
    }
    suspects.push_back({block, *trail.cause, HeldBytes(*block), confirmed});
  }
  return suspects;
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) {
  AtRefusal at_refusal;
  for (const Recording* image : inquiry.images) {
    for (const Heap& heap : inquiry.run.HeapsOf(*image)) {
      if (heap.record().at_refusal != 0) AddInterrupted(*image, heap, at_refusal);
    }
  }
  std::vector<Finding> findings =
      FindSuspects(inquiry, [&](const Recording& image, const Heap& heap) {
        return JudgeSnapshot(inquiry.run, image, heap, at_refusal);
      });
  for (Finding& finding : findings) {
    if (!IsKeptByNotebook(finding.cause)) continue;
    // Its advice drops all the references at once.
    finding.cut.clear();
    finding.freed_by_cut = 0;
    finding.facts.has_several_holders = false;
    finding.holders.resize(std::min<size_t>(finding.holders.size(), 1));
    finding.omitted.holders = 0;
  }
  return findings;
}

}  // namespace whoholds::analysis::stray_reference
