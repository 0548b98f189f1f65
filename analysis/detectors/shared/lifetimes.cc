#include "analysis/detectors/shared/lifetimes.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "analysis/policy.h"

namespace whoholds::analysis {
namespace {

uint64_t LengthOfRun(const Recording& image) {
  return std::max<uint64_t>(image.OnMachineClock(EndOfProgram(image)).Since(image.header.started),
                            1);
}

}  // namespace

ProgramTime EndOfProgram(const Recording& image) {
  if (image.header.teardown.IsSet()) return image.header.teardown;
  for (const recording::Snapshot& snapshot : image.snapshots) {
    if (snapshot.record.moment == Moment::kTeardown) return snapshot.record.time;
  }
  return image.header.last_event;
}

double ShareOfRun(const Recording& image, uint64_t nanoseconds) {
  // The tracker's pauses are in neither.
  const ProgramTime end = EndOfProgram(image);
  const uint64_t paused = SaturatingSub(image.OnMachineClock(end).count(), end.count());
  return static_cast<double>(nanoseconds) /
         static_cast<double>(
             std::max(SaturatingSub(LengthOfRun(image), paused), LengthOfRun(image) / 2) + 1);
}

HeldSpan SpanOf(const Recording& image, ProgramTime begin, ProgramTime end, uint64_t bytes) {
  const bool has_end = end.IsSet() && end < EndOfProgram(image);
  return {&image,
          {image.OnMachineClock(begin), has_end ? image.OnMachineClock(end) : MachineTime::Max()},
          bytes};
}

bool IsNearEnd(const Recording& image, ProgramTime time) {
  return time + policy::kLastMoments.Of(LengthOfRun(image)) >= EndOfProgram(image);
}

bool LastsToEnd(const Recording& image, const Heap& heap, const HeldBlock& block) {
  const ProgramTime end = EndOfProgram(image);
  if (!block.died.IsSet() || block.died >= end) return true;
  // A global that is gone before the end was dropped on purpose.
  const Path path = heap.PathTo(block.node);
  return !path.empty() && path[0]->kind == EdgeKind::kUserRoot &&
         absl::StrContains(heap.LabelOf(*path[0]), "() local ") && IsNearEnd(image, block.died);
}

recording::Period<ProgramTime> PeriodOfStack(const Recording& image, recording::StackId stack) {
  const auto site =
      std::ranges::find(image.allocation_sites, stack, &recording::AllocationSiteRecord::stack);
  if (site == image.allocation_sites.end()) return {};
  const bool has_live =
      std::ranges::count(image.live_blocks, stack, &recording::BlockRecord::stack) > 0;
  return {site->first_born, has_live ? ProgramTime() : site->last_freed};
}

}  // namespace whoholds::analysis
