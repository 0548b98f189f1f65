#include "analysis/heap/dominators.h"

#include <algorithm>
#include <numeric>

namespace whoholds::analysis {
namespace {

constexpr uint32_t kNone = UINT32_MAX;

}  // namespace

Dominators::Dominators(const Heap& heap)
    : heap_(heap), entered_(heap.size(), kNone), descendants_(heap.size(), 1), bytes_(heap.size()) {
  // Number the live nodes depth first. `parents` is by number, and so is the result below.
  std::vector<Node> order;
  std::vector<uint32_t> parents;
  for (std::vector<std::pair<Node, uint32_t>> waiting = {{Heap::kRoot, 0}}; !waiting.empty();) {
    const auto [node, parent] = waiting.back();
    waiting.pop_back();
    if (entered_[node] != kNone) continue;
    entered_[node] = order.size();
    order.push_back(node);
    parents.push_back(parent);
    for (const GraphEdge* edge : heap.From(node)) waiting.emplace_back(edge->to, entered_[node]);
  }
  const std::vector<uint32_t> immediate = FindImmediate(order, parents);

  for (const HeldBlock& block : heap.blocks()) bytes_[block.node] = HeldBytes(block);
  for (size_t i = order.size() - 1; i > 0; --i) {
    bytes_[order[immediate[i]]] += bytes_[order[i]];
    descendants_[order[immediate[i]]] += descendants_[order[i]];
  }
  std::vector<uint32_t> next_free(order.size(), 1);
  for (size_t i = 1; i < order.size(); ++i) {
    entered_[order[i]] = next_free[immediate[i]];
    next_free[immediate[i]] += descendants_[order[i]];
    next_free[i] = entered_[order[i]] + 1;
  }
}

// The Semi-NCA algorithm of Georgiadis and Tarjan.
std::vector<uint32_t> Dominators::FindImmediate(const std::vector<Node>& order,
                                                const std::vector<uint32_t>& parents) const {
  std::vector<uint32_t> semi(order.size());
  std::iota(semi.begin(), semi.end(), 0);
  std::vector<uint32_t> lowest = semi;
  std::vector<uint32_t> ancestor = parents;
  std::vector<uint32_t> trail;
  for (size_t i = order.size() - 1; i > 0; --i) {
    for (const GraphEdge* edge : heap_.Into(order[i])) {
      const uint32_t from = entered_[edge->from];
      if (from == kNone) continue;
      // The nodes after i are linked to their parents already; shorten the way up through them.
      for (uint32_t at = from; at > i && ancestor[at] > i; at = ancestor[at]) trail.push_back(at);
      for (; !trail.empty(); trail.pop_back()) {
        const uint32_t at = trail.back();
        lowest[at] = std::min(lowest[at], lowest[ancestor[at]]);
        ancestor[at] = ancestor[ancestor[at]];
      }
      semi[i] = std::min(semi[i], lowest[from]);
    }
    lowest[i] = semi[i];
  }
  // Climbing step by step is quadratic for a long chain whose items are also in a list, so each
  // node has a skew-binary jump pointer as well.
  std::vector<uint32_t> immediate(order.size());
  std::vector<uint32_t> jump(order.size());
  std::vector<uint32_t> depth(order.size());
  for (size_t i = 1; i < order.size(); ++i) {
    uint32_t up = parents[i];
    while (up > semi[i]) up = jump[up] > semi[i] ? jump[up] : immediate[up];
    immediate[i] = up;
    depth[i] = depth[up] + 1;
    const bool is_even = depth[up] - depth[jump[up]] == depth[jump[up]] - depth[jump[jump[up]]];
    jump[i] = is_even ? jump[jump[up]] : up;
  }
  return immediate;
}

uint64_t Dominators::FreedByDropping(const GraphEdge& edge) const {
  const bool is_alone = std::ranges::all_of(heap_.Into(edge.to), [&](const GraphEdge* other) {
    return other == &edge || !heap_.IsAlive(other->from) || Dominates(edge.to, other->from);
  });
  return is_alone ? bytes_[edge.to] : 0;
}

}  // namespace whoholds::analysis
