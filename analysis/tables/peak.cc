#include "analysis/tables/peak.h"

#include <algorithm>

#include "analysis/policy.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

uint64_t Measured(const recording::PeakState& state) {
  return state.kernel[0] + state.kernel[1] + state.kernel[2];
}

}  // namespace

uint64_t MissedBytes(const recording::PeakState& state) {
  const uint64_t missed = SaturatingSub(state.high_water, Measured(state));
  return missed > std::max(policy::kCounterNoise, policy::kCounterNoiseOfPeak.Of(Measured(state)))
             ? missed
             : 0;
}

uint64_t RaisedByPassingCopies(const recording::PeakState& state) {
  return MissedBytes(state) > 0 ? 0 : SaturatingSub(Measured(state), state.without_passing_copies);
}

Peak PeakOf(const recording::PeakState& state) {
  const auto& [kernel_private, kernel_file, kernel_shared, kernel_pinned, kernel_device] =
      state.kernel;
  const uint64_t known_file = state.attributed[static_cast<size_t>(Memory::kFile)];
  // To the kernel, a file on tmpfs is shared memory.
  const uint64_t twice_in_files =
      std::min(state.mapped_twice, SaturatingSub(kernel_file, known_file));
  return {.private_bytes = kernel_private + MissedBytes(state),
          .file = kernel_file - twice_in_files,
          .shared = SaturatingSub(kernel_shared, state.mapped_twice - twice_in_files)};
}

const Recording* LargestImage(const Run& run) {
  const auto total = [&](const Recording* image) {
    // What a forked child inherited is held by its parent's objects, and only that has their paths.
    const bool inherits = run.ParentOf(*image) != nullptr && !image->timeline.empty();
    return SaturatingSub(PeakOf(image->header.peak).HostTotal(),
                         inherits ? image->timeline.front().kernel[0] : 0);
  };
  return run.images().empty() ? nullptr : std::ranges::max(run.images(), {}, total);
}

}  // namespace whoholds::analysis
