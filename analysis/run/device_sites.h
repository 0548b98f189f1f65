// What the stacks of one process held on its devices.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/run/run.h"
#include "recording/format/device_format.h"

namespace whoholds::analysis {

// One GPU of one process, or its pinned memory, at one instant.
struct DeviceMoment {
  const Recording* image = nullptr;
  int device = 0;
  ProgramTime time{};
  recording::DeviceInstant instant;  // Zero in an older recording.
  uint64_t total = 0;
  uint64_t cached = 0;
  recording::Tally recording::DeviceSiteRecord::* figure = nullptr;
  std::optional<ProgramTime> seen{};  // Of a refusal: when the snapshot for it was taken.

  static DeviceMoment AtPeak(const Recording& image, const recording::DeviceRecord& record);
  static DeviceMoment AtEnd(const Recording& image, const recording::DeviceRecord& record);
  static DeviceMoment AtRefusal(const Recording& image, const recording::FailureRecord& failure);
};

// The last request that one of the process's GPUs refused.
std::optional<recording::FailureRecord> RefusalOf(const Recording& image);

// With `at_peak` brought up to date.
std::vector<recording::DeviceSiteRecord> DeviceSites(const Recording& image);

// The blocks and segments that the recording has kept of a GPU, oldest first.
std::vector<recording::PieceRecord> PiecesOf(const Recording& image, int device);

// That of the GPU, or else that of the host.
ProgramTime PeakTimeOf(const Recording& image, std::optional<int> gpu);

// The most that any one device held in tensors or, without torch, in all.
uint64_t DevicePeak(const Recording& image);

// The library whose scratch space it is, such as "cublas", or empty.
std::string WorkspaceOf(Run& run, StackRef stack, uint64_t bytes = UINT64_MAX);

// One row for each line, largest first, without holders. `stacks` gets each row's largest stack.
std::vector<Holder> RowsByLine(Run& run, const DeviceMoment& moment,
                               std::vector<recording::StackId>& stacks);

// Whether its GPU takes memory from the host's RAM, as those of Jetson and DGX Spark do.
bool HasIntegratedGpu(const Recording& image);

}  // namespace whoholds::analysis
