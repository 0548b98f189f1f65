#include "analysis/detectors/retained.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "analysis/heap/holder_paths.h"

namespace whoholds::analysis {
namespace {

constexpr uint64_t kSecond = 1'000'000'000;

constexpr Shape kTraceback{
    "retained", "held by a traceback", "the only path runs through an exception's traceback",
    "Keep the message and not the exception, or clear its frames (traceback.clear_frames). Retry "
    "after the except block, not inside it."};
constexpr Shape kAutograd{
    "retained", "saved for a backward that never came",
    "the only path runs through an autograd graph, and no backward pass read it",
    "Keep .item() or .detach() of the result, or compute it under torch.no_grad()."};
constexpr Shape kCacheKey{"retained", "held as a cache key",
                          "the only path runs through the key of a cache",
                          "Key the cache by something small, use a WeakKeyDictionary, or keep the "
                          "cache on the instance (functools.cached_property)."};
constexpr Shape kHook{
    "retained", "held by a hook", "the only path runs through a hook",
    "Remove the hook when done (handle.remove()), or have it keep a summary and not the tensor."};
constexpr Shape kIdleThread{"retained", "held by an idle thread",
                            "the only path starts at a local of a thread that waits for work",
                            "Delete the variable before the thread waits again, or handle each job "
                            "in a function of its own."};
constexpr Shape kGrowth{"retained", "still growing",
                        "blocks from this line kept piling up in one container until the run ended",
                        "If they are not all needed, keep summaries, or bound the container "
                        "(collections.deque(maxlen=...))."};

bool IsCacheWrapper(const Heap& heap, Node node) {
  return heap.NameOf(node) == "_lru_cache_wrapper";
}

const Shape* StrayShape(const Heap& heap, const GraphEdge& edge) {
  if (edge.kind == EdgeKind::kFrame) return &kTraceback;
  if (edge.kind == EdgeKind::kGradFn) return &kAutograd;
  if (edge.kind == EdgeKind::kIdleRoot) return &kIdleThread;
  if (edge.kind == EdgeKind::kKey) return &kCacheKey;
  // A bounded lru_cache refers to each key a second time, from its list.
  if (IsCacheWrapper(heap, edge.from) &&
      std::ranges::count(heap.Into(edge.to), EdgeKind::kKey, &GraphEdge::kind) > 0)
    return &kCacheKey;
  const std::string_view name = AttributeName(heap, edge);
  if (name.starts_with('_') && name.ends_with("_hooks")) return &kHook;
  // Nothing but its tensor shows a tensor's own table of hooks.
  const bool is_tensor_hooks = heap.node(edge.from).view_bytes != 0 && heap.LabelOf(edge).empty() &&
                               heap.NameOf(edge.to) == "OrderedDict";
  return is_tensor_hooks ? &kHook : nullptr;
}

// What a node's path has passed through.
struct Trail {
  const Shape* shape = nullptr;  // Of its first stray edge.
  uint32_t root = 0;             // The label.
  bool closure = false;
  bool saved = false;
  bool cache = false;
};

std::vector<Trail> TrailsOf(const Heap& heap) {
  std::vector<Trail> trails(heap.size());
  for (const Node node : std::span(heap.by_distance()).subspan(1)) {
    const GraphEdge& edge = *heap.LastEdgeTo(node);
    Trail& trail = trails[node] = trails[edge.from];
    if (edge.from == Heap::kRoot) trail.root = edge.label;
    if (trail.shape == nullptr) {
      const std::string label = absl::AsciiStrToLower(heap.LabelOf(edge));
      trail.cache |= IsCacheWrapper(heap, edge.from) || label.find("cache") != std::string::npos ||
                     label.find("memo") != std::string::npos;
      trail.shape = StrayShape(heap, edge);
    }
    trail.closure |= trail.shape != nullptr && edge.kind == EdgeKind::kClosure;
    trail.saved |= edge.kind == EdgeKind::kSaved;
  }
  return trails;
}

std::vector<bool> RightlyHeld(const Heap& heap) {
  std::vector<bool> held;
  // A program that died of an exception has it there, and is past caring.
  for (const GraphEdge* root : heap.From(Heap::kRoot)) {
    if (heap.LabelOf(*root).starts_with("global sys.last_"))
      heap.Reach(root->to, [](const GraphEdge&) { return true; }, held);
  }
  heap.Reach(
      Heap::kRoot, [&](const GraphEdge& edge) { return StrayShape(heap, edge) == nullptr; }, held);
  return held;
}

// Backward reads saved tensors; a leaf or an attribute of a context serves it without a trace.
bool ServedBackward(const HeldBlock& block, const Trail& trail) {
  return (block.fate & recording::kUsedByBackward) != 0 ||
         (!trail.saved && (block.fate & recording::kOutlivedBackward) != 0);
}

}  // namespace

std::vector<Suspect> JudgeRetained(const Recording& image, const Heap& heap) {
  const std::vector<bool> rightly_held = RightlyHeld(heap);
  const std::vector<Trail> trails = TrailsOf(heap);
  std::vector<const HeldBlock*> stray;
  std::map<recording::StackId, size_t> counts;
  std::map<uint32_t, double> unused_over_used;  // Bytes in autograd graphs, by root.
  for (const HeldBlock& block : heap.blocks()) {
    const Trail& trail = trails[block.node];
    if (rightly_held[block.node] || trail.shape == nullptr || !heap.IsOwned(block)) continue;
    stray.push_back(&block);
    ++counts[block.stack];
    if (trail.shape == &kAutograd)
      unused_over_used[trail.root] +=
          static_cast<double>(block.size) * (ServedBackward(block, trail) ? -1 : 1);
  }

  std::vector<Suspect> suspects;
  for (const HeldBlock* block : stray) {
    const Trail& trail = trails[block->node];
    const bool piles_up = counts[block->stack] >= 3;
    bool confirmed = trail.shape == &kTraceback || (trail.shape == &kCacheKey && trail.cache);
    if (trail.shape == &kHook) {
      // A hook may well need one tensor of its own.
      if (!trail.closure && !piles_up) continue;
      confirmed = trail.closure && piles_up;
    } else if (trail.shape == &kAutograd) {
      if (ServedBackward(*block, trail) || unused_over_used[trail.root] <= 0) continue;
      // In a process that was killed, the backward pass may have been about to come.
      confirmed = block->died != 0 || image.header.ending != recording::Ending::kUnknown;
      if (!confirmed && image.header.last_event < block->born + (5 * kSecond)) continue;
    }
    suspects.push_back({block, trail.shape, HeldBytes(*block), confirmed});
  }
  return suspects;
}

std::vector<Suspect> JudgeGrowth(const Recording& image, const Heap& heap) {
  constexpr size_t kFewestBlocks = 16;
  constexpr uint64_t kShortestGrowth = 2 * kSecond;
  std::map<recording::StackId, std::vector<const HeldBlock*>> by_stack;
  for (const HeldBlock& block : heap.blocks()) {
    if (heap.IsAlive(block.node) && heap.IsOwned(block) && (block.fate & recording::kFromFile) == 0)
      by_stack[block.stack].push_back(&block);
  }
  std::vector<Suspect> suspects;
  const uint64_t end = image.header.last_event;
  for (const auto& [stack, blocks] : by_stack) {
    // They come oldest first. Growth is steady if the middle one was born near the middle.
    const uint64_t span = SaturatingSub(blocks.back()->born, blocks.front()->born);
    const uint64_t middle = SaturatingSub(blocks[blocks.size() / 2]->born, blocks.front()->born);
    if (blocks.size() < kFewestBlocks || span < kShortestGrowth || middle < span / 4 ||
        middle > span * 3 / 4 || blocks.back()->born + (span / 3) < end) {
      continue;
    }
    // Neither a model that is being built, nor an optimizer's state, nor what a backward pass
    // needs.
    const Path path = heap.PathTo(blocks.front()->node);
    if (std::ranges::any_of(path, [&](const GraphEdge* edge) {
          const std::string_view name = AttributeName(heap, *edge);
          return name == "_parameters" || name == "_buffers" || name == "grad" ||
                 heap.LabelOf(*edge) == "[<Parameter>]" || edge->kind == EdgeKind::kGradFn ||
                 edge->kind == EdgeKind::kNativeRoot;
        })) {
      continue;
    }
    for (const HeldBlock* block : blocks)
      suspects.push_back({block, &kGrowth, HeldBytes(*block), false});
  }
  return suspects;
}

}  // namespace whoholds::analysis
