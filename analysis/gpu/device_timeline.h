// Device and pinned bytes over time, for several processes together.
#pragma once

#include <span>

#include "analysis/run/run.h"
#include "recording/format/device_format.h"

namespace whoholds::analysis {

// One process's use of one device.
struct DeviceUse {
  const Recording* image;
  recording::DeviceRecord record;
};

uint64_t MostTogether(const Run& run, std::span<const DeviceUse> uses);
// What each had of that.
std::vector<uint64_t> SharesOfMost(const Run& run, std::span<const DeviceUse> uses);

// Each level, with the seconds from which it holds. The last is the zero at the recording's end.
std::vector<std::pair<double, uint64_t>> CourseOf(const Run& run, std::span<const DeviceUse> uses);

// With the host's memory, for a GPU that shares it. Call it after AddToTimelines.
uint64_t MostWithHost(const Run& run, std::span<const DeviceUse> uses, const Report& report);

// To the samples and the peak of the run and of each process.
void AddToTimelines(const Run& run, std::span<const DeviceUse> devices,
                    std::span<const DeviceUse> pinned, Report& report);

}  // namespace whoholds::analysis
