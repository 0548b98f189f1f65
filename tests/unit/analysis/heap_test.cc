#include "analysis/heap/heap.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "analysis/heap/dominators.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/heap/rings.h"

namespace whoholds::analysis {
namespace {

recording::Snapshot SnapshotOf(size_t nodes, const std::vector<std::pair<Node, Node>>& edges) {
  recording::Snapshot snapshot;
  snapshot.nodes.resize(nodes, {.name = 1});
  snapshot.texts = {"", "Box", ".next"};
  for (const auto& [from, to] : edges) {
    snapshot.edges.push_back({from, to, 2, from == 0 ? EdgeKind::kUserRoot : EdgeKind::kReference});
  }
  return snapshot;
}

TEST(Dominators, AgreeWithRemovingEachNode) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const Node size = 2 + (random() % 24);
    std::vector<std::pair<Node, Node>> edges(random() % (3 * size));
    for (auto& edge : edges) edge = {random() % size, 1 + (random() % (size - 1))};
    const recording::Snapshot snapshot = SnapshotOf(size, edges);
    const Heap heap(snapshot);
    const Dominators dominators(heap);
    for (const Node holder : std::span(heap.by_distance()).subspan(1)) {
      std::vector<bool> without;
      heap.Reach(Heap::kRoot, [&](const GraphEdge& edge) { return edge.to != holder; }, without);
      for (const Node node : heap.by_distance()) {
        ASSERT_EQ(dominators.Dominates(holder, node), !without[node]) << "round " << round;
      }
    }
  }
}

TEST(Heap, FollowsAChainOfAMillion) {
  constexpr Node kLength = 1'000'000;
  std::vector<std::pair<Node, Node>> edges;
  edges.reserve(kLength);
  for (Node node = 0; node < kLength; ++node) edges.emplace_back(node, node + 1);
  recording::Snapshot snapshot = SnapshotOf(kLength + 1, edges);
  snapshot.blocks.push_back({.size = 123, .node = kLength});
  const Heap heap(snapshot);
  EXPECT_EQ(PathText(heap, heap.PathTo(kLength)), ".next (1000000 times) -> Box");
  EXPECT_EQ(Dominators(heap).FreedByDropping(*heap.From(Heap::kRoot)[0]), 123);
}

TEST(Rings, AreTheOutermostCycles) {
  // 1 and 2 hold 3, which holds itself and 5. So does 4, apart from them.
  const recording::Snapshot snapshot =
      SnapshotOf(6, {{1, 2}, {2, 1}, {2, 3}, {3, 3}, {3, 5}, {4, 4}, {4, 5}});
  const Heap heap(snapshot);
  std::set<Node> members;
  for (const Ring& ring : FindRings(heap, 5, 10)) {
    EXPECT_EQ(ring.loop.front()->from, ring.loop.back()->to);
    EXPECT_EQ(ring.to_goal.back()->to, 5);
    for (const GraphEdge* edge : ring.loop) members.insert(edge->to);
  }
  EXPECT_EQ(members, (std::set<Node>{1, 2, 4}));
}

}  // namespace
}  // namespace whoholds::analysis
