// Predicts what torch would have reserved with expandable_segments:True, by placing the recorded
// tensors again as it would have.
//
// There is then one range of addresses for small tensors and one for large. A tensor takes the
// smallest gap that it fits, or else goes to the end. A page is mapped when a tensor first touches
// it, and stays until the cache is emptied. All tensors are taken to be of one stream.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "analysis/run/run.h"
#include "recording/format/device_format.h"

namespace whoholds::analysis {

struct ExpandablePages {
  uint64_t most_mapped = 0;
  uint64_t in_use = 0;        // The pages that tensors touch at the end,
  uint64_t with_request = 0;  // and with one more tensor.
};

// For the tensors of the general cache, up to that time. Empty if they are too many or too large.
std::optional<ExpandablePages> ReplayAsExpandable(std::span<const recording::PieceRecord> pieces,
                                                  ProgramTime until, uint64_t request);

}  // namespace whoholds::analysis
