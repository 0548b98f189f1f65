// The table of the largest holders, at fault or not.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/run/run.h"
#include "recording/format/device_format.h"

namespace whoholds::analysis {

using TallyByLine = std::map<std::pair<LineKey, Memory>, recording::Tally>;

// Of the host's own memory.
std::vector<Holder> HoldersAtPeak(Run& run, const Recording& image);
// Device and pinned memory have a peak of their own. These rows are from the snapshot that held the
// most of them. `shown` gets what the rows have of each line.
std::vector<Holder> DriversHoldersNearPeak(Run& run, const Recording& image, TallyByLine& shown);
std::vector<Holder> HoldersAtTeardown(Run& run, const Recording& image);
std::vector<Holder> HoldersIn(Run& run, const Recording& image, const Heap& heap);

// Who held the largest block from a stack, when there was most of them.
std::vector<std::string> HoldersOfStack(Run& run, const Recording& image, recording::StackId stack);

// Who holds a block, by the first snapshot from `since` on. Empty if no snapshot shows it.
std::vector<std::string> HoldersOf(Run& run, const Recording& image, recording::BlockId block,
                                   ProgramTime since);

}  // namespace whoholds::analysis
