// The table of the largest holders, at fault or not.
#pragma once

#include <string>
#include <vector>

#include "analysis/run/graph.h"

namespace whoholds::analysis {

// From the snapshot that held the most, with the lines at the peak that it did not see.
std::vector<Holder> HoldersAtPeak(Graph& graph, const Recording& image);
std::vector<Holder> HoldersAtTeardown(Graph& graph, const Recording& image);
std::vector<Holder> HoldersIn(Graph& graph, const Recording& image, const Heap& heap);

// Who held the blocks from two stacks when there was most of both: the paths to each.
std::vector<std::string> HoldersOfBothSides(Graph& graph, const Recording& image,
                                            recording::StackId copy, recording::StackId original);

}  // namespace whoholds::analysis
