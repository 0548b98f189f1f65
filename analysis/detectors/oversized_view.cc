// `oversized_view`: storages that are alive only for the sake of views on a small part of them.

#include <set>

#include "absl/container/flat_hash_set.h"
#include "analysis/detect.h"
#include "analysis/detectors/shared/suspects.h"
#include "analysis/policy.h"

namespace whoholds::analysis::oversized_view {
namespace {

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

std::vector<Suspect> JudgeSnapshot(const Recording& /*image*/, const Heap& heap) {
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
    // Only resident bytes count, since the untouched end of a large buffer costs nothing either.
    const uint64_t resident = recording::Sum(block.resident);
    if (used && *used <= policy::kLargestSmallView.Of(resident))
      suspects.push_back({&block, Cause::kSmallViews, resident - *used, true});
  }
  return suspects;
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) { return FindSuspects(inquiry, JudgeSnapshot); }

}  // namespace whoholds::analysis::oversized_view
