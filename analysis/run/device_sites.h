// What the stacks of one process held on its devices.
#pragma once

#include <string>
#include <vector>

#include "analysis/run/run.h"
#include "recording/format/device_format.h"

namespace whoholds::analysis {

// With `at_peak` brought up to date.
std::vector<recording::DeviceSiteRecord> DeviceSites(const Recording& image);

// The most that any one device held in tensors or, without torch, in all.
uint64_t DevicePeak(const Recording& image);

// Whether a library allocated it as its scratch space.
bool IsWorkspace(const Site& site);

// One row for each line, largest first, without holders. `stacks` gets each row's largest stack.
std::vector<Holder> RowsByLine(Run& run, const Recording& image,
                               recording::Tally recording::DeviceSiteRecord::* moment,
                               std::optional<int> device, std::vector<recording::StackId>& stacks);

}  // namespace whoholds::analysis
