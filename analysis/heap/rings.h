// The cycles that keep a piece of garbage alive.
#pragma once

#include <string>
#include <vector>

#include "analysis/heap/heap.h"

namespace whoholds::analysis {

// What can be done about one reference of a cycle, from the least to the most useful.
enum class Cut : uint8_t {
  kNone,      // The interpreter or autograd made it, or it is how a module has its layers.
  kItem,      // Of a container.
  kLibrarys,  // An attribute of a library's object.
  kClose,     // Its object can be closed.
  kOwn,       // An attribute or a variable of the user's.
  kHook,      // It leads to the hooks of a module, a tensor or an optimizer.
};

struct Ring {
  Path loop;     // Once round.
  Path to_goal;  // From the loop's first object.
  const GraphEdge* cut = nullptr;
  Cut how = Cut::kNone;
};

// The outermost cycles that lead to the goal: cutting one that another holds would free nothing.
std::vector<Ring> FindRings(const Heap& heap, Node goal, size_t most);

// The nearest such cycle, and the path from it to the goal, as text. Empty if there is none.
std::vector<std::string> RingTexts(const Heap& heap, Node goal);

}  // namespace whoholds::analysis
