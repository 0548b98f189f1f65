// The table of the largest holders, at fault or not.
#pragma once

#include <string>
#include <vector>

#include "analysis/run/run.h"

namespace whoholds::analysis {

// Of the host's own memory.
std::vector<Holder> HoldersAtPeak(Run& run, const Recording& image);
std::vector<Holder> HoldersAtTeardown(Run& run, const Recording& image);
std::vector<Holder> HoldersIn(Run& run, const Recording& image, const Heap& heap);

// Who held the largest block from a stack, when there was most of them.
std::vector<std::string> HoldersOfStack(Run& run, const Recording& image, recording::StackId stack);

// Who held a block from a stack at that time, by the nearest snapshot that saw that very block, or
// else another that was alive then, or else any.
std::vector<std::string> HoldersNear(Run& run, const Recording& image, recording::StackId stack,
                                     ProgramTime time, recording::BlockId id = {});

// Who holds a block, by the first snapshot from `since` on. Empty if no snapshot shows it.
std::vector<std::string> HoldersOf(Run& run, const Recording& image, recording::BlockId block,
                                   ProgramTime since);

}  // namespace whoholds::analysis
