// Which references, dropped alone, would free what.
#pragma once

#include <vector>

#include "analysis/heap/heap.h"

namespace whoholds::analysis {

class Dominators {
 public:
  explicit Dominators(const Heap& heap);

  // Whether every path to `node` passes through `holder`. Both must be alive.
  bool Dominates(Node holder, Node node) const {
    return entered_[holder] <= entered_[node] &&
           entered_[node] < entered_[holder] + descendants_[holder];
  }

  // Zero if something else holds the edge's target too.
  uint64_t FreedByDropping(const GraphEdge& edge) const;

 private:
  std::vector<Node> FindImmediate(const std::vector<Node>& order,
                                  const std::vector<Node>& parents) const;

  const Heap& heap_;
  std::vector<uint32_t> entered_;      // In a walk of the dominator tree.
  std::vector<uint32_t> descendants_;  // Itself included.
  std::vector<uint64_t> bytes_;
};

}  // namespace whoholds::analysis
