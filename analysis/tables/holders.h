// The table of the largest holders, at fault or not.
#pragma once

#include <string>
#include <vector>

#include "analysis/run/run.h"

namespace whoholds::analysis {

// From the snapshot that held the most, with the lines at the peak that it did not see.
std::vector<Holder> HoldersAtPeak(Run& run, const Recording& image);
std::vector<Holder> HoldersAtTeardown(Run& run, const Recording& image);
std::vector<Holder> HoldersIn(Run& run, const Recording& image, const Heap& heap);

// Who held the blocks from two stacks when there was most of both: the paths to each.
std::vector<std::string> HoldersOfBothSides(Run& run, const Recording& image,
                                            recording::StackId copy, recording::StackId original);

// Who holds a block, by the first snapshot from `since` on. Empty if no snapshot shows it.
std::vector<std::string> HoldersOf(Run& run, const Recording& image, recording::BlockId block,
                                   ProgramTime since);

}  // namespace whoholds::analysis
