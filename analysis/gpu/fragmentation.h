// Why torch's cache has free bytes that it cannot use or give back.
#pragma once

#include <optional>

#include "analysis/run/device_sites.h"

namespace whoholds::analysis {

// Both are empty if no segment of the general cache was seen.
std::optional<Fragmentation> FragmentationAtPeak(Run& run, const Recording& image,
                                                 const recording::DeviceRecord& record);
// Without `expandable_saves`.
std::optional<Fragmentation> FragmentationAt(Run& run, const DeviceMoment& moment);

// The bytes in segments of a fixed size then, which expandable ones would replace.
uint64_t FixedSegmentBytes(const DeviceMoment& moment);

}  // namespace whoholds::analysis
