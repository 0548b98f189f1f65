// The table of the largest holders, at fault or not.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/run/run.h"
#include "recording/format/device_format.h"

namespace whoholds::analysis {

// From the snapshot that held the most, with the lines at the peak that it did not see.
std::vector<Holder> HoldersAtPeak(Run& run, const Recording& image);
// The device and pinned memory that those rows have of each line.
std::map<std::pair<LineKey, Memory>, recording::Tally> DriversBytesInHolders(
    Run& run, const Recording& image);
std::vector<Holder> HoldersAtTeardown(Run& run, const Recording& image);
std::vector<Holder> HoldersIn(Run& run, const Recording& image, const Heap& heap);

// Who held the largest block from a stack, when there was most of them.
std::vector<std::string> HoldersOfStack(Run& run, const Recording& image, recording::StackId stack);

// Who holds a block, by the first snapshot from `since` on. Empty if no snapshot shows it.
std::vector<std::string> HoldersOf(Run& run, const Recording& image, recording::BlockId block,
                                   ProgramTime since);

}  // namespace whoholds::analysis
