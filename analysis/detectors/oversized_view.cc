#include "analysis/detectors/oversized_view.h"

#include <set>

#include "absl/container/flat_hash_set.h"

namespace whoholds::analysis {
namespace {

constexpr Shape kView{
    "oversized_view", "kept whole by small views",
    "the live views cover at most a quarter of their storage",
    "Copy the part that you keep (.clone() or .copy()), so that the rest can be freed."};

// The bytes that the program can still get at: those of every view that something other than
// another view refers to. Empty if that includes the owner of the whole.
std::optional<uint64_t> BytesInUse(const Heap& heap, const HeldBlock& block) {
  std::set<std::pair<uint64_t, uint64_t>> views;
  absl::flat_hash_set<Node> seen;
  for (std::vector<Node> waiting = {block.node}; !waiting.empty();) {
    const Node node = waiting.back();
    waiting.pop_back();
    for (const GraphEdge* edge : heap.Into(node)) {
      if (!heap.IsAlive(edge->from)) continue;
      if (node == block.node || edge->kind == EdgeKind::kBase) {
        if (seen.insert(edge->from).second) waiting.push_back(edge->from);
      } else if (heap.node(node).view_bytes == 0) {
        return std::nullopt;
      } else {
        views.emplace(heap.node(node).view_address, heap.node(node).view_bytes);
      }
    }
  }
  uint64_t bytes = 0;
  for (const auto& [address, size] : views) bytes += size;
  return bytes;
}

}  // namespace

std::vector<Suspect> JudgeViews(const Recording& /*image*/, const Heap& heap) {
  // A view that only autograd holds is there for a backward pass.
  std::vector<bool> programs_own;
  heap.Reach(
      Heap::kRoot, [](const GraphEdge& edge) { return edge.kind != EdgeKind::kGradFn; },
      programs_own);
  std::vector<Suspect> suspects;
  for (const HeldBlock& block : heap.blocks()) {
    // The pages of a file that nobody reads cost nothing.
    if (block.memory == recording::Memory::kFile || !programs_own[block.node] ||
        !heap.IsOwned(block))
      continue;
    const std::optional<uint64_t> used = BytesInUse(heap, block);
    // Likewise the untouched end of a buffer that was reserved generously.
    const uint64_t resident = recording::Sum(block.resident);
    if (used && *used <= resident / 4) suspects.push_back({&block, &kView, resident - *used, true});
  }
  return suspects;
}

}  // namespace whoholds::analysis
