// Torch's segments on a GPU at one instant, with the tensors in them.
#pragma once

#include <span>
#include <vector>

#include "analysis/run/device_sites.h"

namespace whoholds::analysis {

struct MappedSegment {
  Range addresses;
  recording::Pool pool{};
  recording::StackId stack{};
  std::vector<recording::PieceRecord> tensors;  // By address.

  uint64_t Free() const;
  uint64_t LargestFree() const;
};

// By address. Pages of an expandable segment that lie side by side are one segment.
std::vector<MappedSegment> SegmentsAt(std::span<const recording::PieceRecord> pieces,
                                      ProgramTime time);
// Empty for a recording that has kept no pieces.
std::vector<MappedSegment> SegmentsAt(const DeviceMoment& moment);

}  // namespace whoholds::analysis
