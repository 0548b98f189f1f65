#include "analysis/heap/dominators.h"

#include <gtest/gtest.h>

#include <random>

namespace whoholds::analysis {
namespace {

void Link(recording::Snapshot& snapshot, Node from, Node to) {
  snapshot.edges.push_back({from, to, 0, from == 0 ? EdgeKind::kUserRoot : EdgeKind::kReference});
}

// Mostly links to near neighbours, so that the trees are deep. Every node has bytes of its own.
recording::Snapshot RandomSnapshot(std::mt19937& random) {
  const Node size = 2 + (random() % 80);
  recording::Snapshot snapshot{.nodes = std::vector<recording::GraphNode>(size), .texts = {""}};
  for (Node node = 1; node < size; ++node) {
    snapshot.blocks.push_back({.size = 1 + (random() % 1000), .node = node});
    if (random() % 16 != 0) Link(snapshot, node - 1 - (random() % std::min<Node>(node, 2)), node);
  }
  for (size_t extra = random() % size; extra > 0; --extra)
    Link(snapshot, random() % size, 1 + (random() % (size - 1)));
  std::ranges::shuffle(snapshot.edges, random);
  return snapshot;
}

// What the root reaches without one of the edges.
uint64_t LiveBytes(const recording::Snapshot& snapshot, const GraphEdge* dropped) {
  std::vector<bool> alive(snapshot.nodes.size());
  alive[Heap::kRoot] = true;
  for (bool grew = true; std::exchange(grew, false);) {
    bool skipped = false;
    for (const GraphEdge& edge : snapshot.edges) {
      const bool is_it = dropped != nullptr && edge.from == dropped->from && edge.to == dropped->to;
      if (is_it && !std::exchange(skipped, true)) continue;
      if (alive[edge.from] && !alive[edge.to]) alive[edge.to] = grew = true;
    }
  }
  uint64_t bytes = 0;
  for (const HeldBlock& block : snapshot.blocks) bytes += alive[block.node] ? block.size : 0;
  return bytes;
}

TEST(Dominators, FreeWhatDroppingEachEdgeWould) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    const recording::Snapshot snapshot = RandomSnapshot(random);
    const Heap heap(snapshot);
    const Dominators dominators(heap);
    const uint64_t all = LiveBytes(snapshot, nullptr);
    for (const Node node : heap.by_distance()) {
      for (const GraphEdge* edge : heap.From(node)) {
        ASSERT_EQ(dominators.FreedByDropping(*edge), all - LiveBytes(snapshot, edge))
            << "round " << round << ", edge " << edge->from << " to " << edge->to;
      }
    }
  }
}

}  // namespace
}  // namespace whoholds::analysis
