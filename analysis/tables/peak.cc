#include "analysis/tables/peak.h"

#include <algorithm>
#include <map>

#include "analysis/policy.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostHolders = 10;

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
  const auto& [known_private, known_file, known_shared, known_pinned, known_device] =
      state.attributed;
  // To the kernel, a file on tmpfs is shared memory.
  const uint64_t twice_in_files =
      std::min(state.mapped_twice, SaturatingSub(kernel_file, known_file));
  Peak peak{.private_bytes = kernel_private + MissedBytes(state),
            .file = kernel_file - twice_in_files,
            .shared = SaturatingSub(kernel_shared, state.mapped_twice - twice_in_files)};
  peak.unattributed = SaturatingSub(peak.private_bytes, known_private) +
                      SaturatingSub(peak.file + peak.shared, known_file + known_shared);
  return peak;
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

std::vector<Holder> LargestAllocationSites(Run& run, const Recording& image) {
  struct Total {
    uint64_t bytes = 0;
    recording::Memory memory{};
    StackRef stack;
  };
  std::map<std::pair<LineKey, int>, Total> lines;
  for (const recording::AllocationSiteRecord& site : image.allocation_sites) {
    if (site.attribution_serial != image.header.peak.attribution_serial) continue;
    for (int kind = 0; kind < recording::kMemoryKinds; ++kind) {
      if (site.at_peak[kind] == 0) continue;
      const StackRef stack{&image, site.stack};
      Total& total = lines[{run.LineOf(stack).Key(), kind}];
      total = {total.bytes + site.at_peak[kind], static_cast<recording::Memory>(kind), stack};
    }
  }
  std::vector<Total> totals;
  totals.reserve(lines.size());
  for (const auto& [key, total] : lines) totals.push_back(total);
  std::ranges::stable_sort(totals, std::greater(), &Total::bytes);
  totals.resize(std::min(totals.size(), kMostHolders));
  std::vector<Holder> holders;
  holders.reserve(totals.size());
  for (const Total& total : totals) {
    holders.push_back({.bytes = total.bytes,
                       .memory = total.memory,
                       .sites = {run.SiteOf(total.stack, SiteRole::kAllocated)}});
  }
  return holders;
}

}  // namespace whoholds::analysis
