// Paths through a heap, as a person would type them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/heap/heap.h"
#include "analysis/model.h"

namespace whoholds::analysis {

// "main() local history -> [3] -> .grad_fn -> TanhBackward0.result -> Tensor f32[1024, 2048]".
// A path that starts at no root begins with its first object's name.
std::string PathText(const Heap& heap, const Path& path);
// The same, without the name of the object that it ends at.
std::string ReferenceText(const Heap& heap, const Path& path);

// Three or more equal steps in a row become one: ".next (500 times)".
std::vector<std::string> FoldRepeats(const std::vector<std::string>& steps);

// With every index and key replaced, so that like paths compare equal.
std::string WithoutIndices(std::string_view text);

// The best path to the block, then one for each other reference that holds it too.
std::vector<std::string> AllHolders(const Heap& heap, const HeldBlock& block, size_t most = 6);
// The same, beginning with that path.
std::vector<std::string> AllHolders(const Heap& heap, const Path& first, size_t most);

// Adds the path's steps to a finding's drawing.
void Draw(const Heap& heap, std::span<const Path> paths, const GraphEdge* cut, Drawing& drawing);

}  // namespace whoholds::analysis
