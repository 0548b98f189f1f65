// What the launcher can tell about the program's descendants without their help.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "cli/processes.h"
#include "recording/format/unwatched_format.h"

namespace whoholds::cli {

// Whether a process that has lost its parent comes from the run that records into `folder`.
// `own_files` are those that it would have made there.
bool IsOrphanOfRun(Pid pid, const std::filesystem::path& folder,
                   std::span<const std::filesystem::path> own_files);

// Says whether the process records into `folder`, and if it does not, what may be in its way.
void Inspect(Pid pid, const std::filesystem::path& folder, recording::Sighting& sighting);

// Whether it has work to do, and is not just waiting for something.
bool IsBusy(Pid pid);

// The most that was resident in any one descendant that has been waited for. Zero if unknown.
uint64_t LargestEndedDescendant();

}  // namespace whoholds::cli
