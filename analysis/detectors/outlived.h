// `retained`, for blocks that were alive when the program expected their scope to have left
// nothing.
#pragma once

#include <optional>
#include <vector>

#include "analysis/detectors/suspects.h"

namespace whoholds::analysis {

// The program asked, so these are findings whatever their size. `check` picks one of its checks.
std::vector<Finding> FindOutlived(Graph& graph, Claimed& claimed,
                                  std::optional<uint64_t> check = std::nullopt);

// Who holds a block, by the first snapshot from `since` on. Empty if no snapshot shows it.
std::vector<std::string> HoldersOf(Graph& graph, const Recording& image, recording::BlockId block,
                                   uint64_t since);

}  // namespace whoholds::analysis
