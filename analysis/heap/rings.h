// The cycles that keep a piece of garbage alive.
#pragma once

#include <string>
#include <vector>

#include "analysis/heap/heap.h"

namespace whoholds::analysis {

struct Ring {
  Path loop;     // Once round.
  Path to_goal;  // From the loop's first object.
  const GraphEdge* cut = nullptr;
};

// The outermost cycles that lead to the goal: cutting one that another holds would free nothing.
std::vector<Ring> FindRings(const Heap& heap, Node goal, size_t most);

// The nearest such cycle, and the path from it to the goal, as text. Empty if there is none.
std::vector<std::string> RingTexts(const Heap& heap, Node goal);

}  // namespace whoholds::analysis
