// Each process numbers the GPUs in its own way. A run has one name for each.
#pragma once

#include <string>

#include "analysis/run/run.h"
#include "recording/format/device_format.h"

namespace whoholds::analysis {

// As NVML spells that of a whole GPU. Empty if the driver gave none.
std::string UuidText(const recording::DeviceRecord& device);

// The name of the GPU that `image` knows by that ordinal: "cuda:0", as its first user numbers it.
// If that would name two GPUs of one host, "cuda:0 of rank 1" or "cuda:0 (GPU-8f3c21aa)".
std::string DeviceName(const Run& run, const Recording& image, int ordinal);

}  // namespace whoholds::analysis
