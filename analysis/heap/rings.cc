#include "analysis/heap/rings.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "analysis/heap/holder_paths.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

// Everything that leads to a node, nearest first, with the first step of its shortest way there.
struct Ancestors {
  std::vector<Node> order;
  absl::flat_hash_map<Node, const GraphEdge*> step;

  Ancestors(const Heap& heap, Node goal) : order{goal}, step{{goal, nullptr}} {
    for (size_t i = 0; i < order.size(); ++i) {
      for (const GraphEdge* edge : heap.Into(order[i])) {
        if (step.try_emplace(edge->from, edge).second) order.push_back(edge->from);
      }
    }
  }

  Path PathFrom(Node node) const {
    Path path;
    for (const GraphEdge* edge = step.at(node); edge != nullptr; edge = step.at(edge->to))
      path.push_back(edge);
    return path;
  }
};

// In the order in which a depth-first search leaves them. The last lies in a component that nothing
// else leads to, and so does the last of what that component does not reach.
std::vector<Node> ByFinish(const Heap& heap, const Ancestors& ancestors) {
  std::vector<Node> finished;
  absl::flat_hash_set<Node> seen;
  std::vector<std::pair<Node, size_t>> path;
  for (const Node start : ancestors.order) {
    if (seen.insert(start).second) path.emplace_back(start, 0);
    while (!path.empty()) {
      const auto edges = heap.From(path.back().first);
      if (path.back().second == edges.size()) {
        finished.push_back(path.back().first);
        path.pop_back();
      } else if (const Node next = edges[path.back().second++]->to;
                 ancestors.step.contains(next) && seen.insert(next).second) {
        path.emplace_back(next, 0);
      }
    }
  }
  return finished;
}

// The shortest; empty if the node lies on none.
Path LoopThrough(const Heap& heap, Node start) {
  const Ancestors back(heap, start);
  for (const Node next : back.order) {
    const auto out = std::ranges::find(heap.Into(next), start, &GraphEdge::from);
    if (out == heap.Into(next).end()) continue;
    Path loop = back.PathFrom(next);
    loop.insert(loop.begin(), *out);
    return loop;
  }
  return {};
}

Cut CutAt(const Heap& heap, const Path& loop, size_t index) {
  const GraphEdge& edge = *loop[index];
  const GraphEdge& before = *loop[(index + loop.size() - 1) % loop.size()];
  const std::string& label = heap.LabelOf(edge);
  const std::string_view name = AttributeName(heap, edge);
  const bool in_attributes = before.kind == EdgeKind::kAttributes;
  const Node owner = in_attributes ? before.from : edge.from;
  const bool is_librarys = !heap.LibraryOf(owner).empty();
  if (known::IsOneOf(name, known::kTorchHookTables)) return Cut::kHook;
  if (is_librarys && (heap.node(owner).methods & recording::kClose) != 0 &&
      edge.kind != EdgeKind::kAttributes)
    return Cut::kClose;
  const bool is_builtin = name.starts_with("__") || name.starts_with("tb_") || name == "f_back" ||
                          name.starts_with("next_functions");
  const bool is_layer =
      name == known::kTorchSubmodules || AttributeName(heap, before) == known::kTorchSubmodules;
  if (edge.kind != EdgeKind::kReference || label.empty() || is_builtin || is_layer)
    return Cut::kNone;
  if (label.starts_with('[') && !in_attributes)
    return heap.NameOf(edge.from) == "tuple" ? Cut::kNone : Cut::kItem;
  return is_librarys ? Cut::kLibrarys : Cut::kOwn;
}

// Of the best, the last: that one points back to the object that holds the memory.
size_t IndexToCut(const Heap& heap, const Path& loop) {
  size_t best = 0;
  for (size_t i = 1; i < loop.size(); ++i)
    best = CutAt(heap, loop, i) >= CutAt(heap, loop, best) ? i : best;
  return best;
}

}  // namespace

std::vector<Ring> FindRings(const Heap& heap, Node goal, size_t most) {
  const Ancestors ancestors(heap, goal);
  const std::vector<Node> finished = ByFinish(heap, ancestors);
  std::vector<Ring> rings;
  std::vector<bool> explained(heap.size());
  for (auto outer = finished.rbegin(); outer != finished.rend() && rings.size() < most; ++outer) {
    if (explained[*outer]) continue;
    heap.Reach(
        *outer, [&](const GraphEdge& edge) { return ancestors.step.contains(edge.to); }, explained);
    if (heap.Into(*outer).empty()) continue;
    // Nothing outside its component leads to it, so its ancestors are that component.
    const Ancestors component(heap, *outer);
    const Path nearest = LoopThrough(heap, *std::ranges::find_if(ancestors.order, [&](Node node) {
                                       return component.step.contains(node);
                                     }));
    if (nearest.empty()) continue;
    // The loop reads best from the object whose reference is to be cut.
    const size_t cut = IndexToCut(heap, nearest);
    const size_t before = (cut + nearest.size() - 1) % nearest.size();
    const bool is_inner = nearest[before]->kind == EdgeKind::kAttributes ||
                          nearest[before]->kind == EdgeKind::kClosure;
    const GraphEdge* first = nearest[is_inner ? before : cut];
    Path loop = Ancestors(heap, first->from).PathFrom(nearest[cut]->to);
    loop.insert(loop.begin(), nearest[cut]);
    if (is_inner) loop.insert(loop.begin(), first);
    rings.push_back({std::move(loop), ancestors.PathFrom(first->from), nearest[cut],
                     CutAt(heap, nearest, cut)});
  }
  return rings;
}

std::vector<std::string> RingTexts(const Heap& heap, Node goal) {
  std::vector<std::string> paths;
  for (const Ring& ring : FindRings(heap, goal, 1)) {
    paths.push_back(PathText(heap, ring.loop));
    paths.push_back(PathText(heap, ring.to_goal));
  }
  return paths;
}

}  // namespace whoholds::analysis
