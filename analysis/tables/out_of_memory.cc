#include "analysis/tables/out_of_memory.h"

#include "analysis/heap/holder_paths.h"
#include "analysis/run/device_names.h"
#include "analysis/run/device_sites.h"
#include "analysis/run/run_clock.h"

namespace whoholds::analysis {
namespace {

// No snapshot can be taken inside torch's allocator. The bytes are exact; the path is from the
// nearest snapshot that saw a block of that stack which was alive at the failure, or else any.
std::vector<std::string> HoldersNear(Run& run, const Recording& image, recording::StackId stack,
                                     ProgramTime time) {
  const Heap* best_heap = nullptr;
  const HeldBlock* best = nullptr;
  std::tuple<bool, bool, uint64_t, uint64_t> best_rank;
  for (const Heap& heap : run.HeapsOf(image)) {
    if (heap.record().moment == recording::Moment::kCollection) continue;
    const uint64_t distance = time.Since(heap.record().time) + heap.record().time.Since(time);
    for (const HeldBlock& block : heap.blocks()) {
      if (block.stack != stack || !heap.IsAlive(block.node)) continue;
      const bool was_there = block.born <= time && (!block.died.IsSet() || block.died >= time);
      const bool is_named = heap.PathTo(block.node)[0]->kind == EdgeKind::kUserRoot;
      const std::tuple rank(was_there, is_named, ~distance, block.size);
      if (best == nullptr || rank > best_rank)
        std::tie(best_heap, best, best_rank) = std::tuple(&heap, &block, rank);
    }
  }
  return best != nullptr ? AllHolders(*best_heap, *best) : std::vector<std::string>();
}

}  // namespace

std::optional<OutOfMemory> FindOutOfMemory(Run& run) {
  const Recording* image = nullptr;
  recording::FailureRecord last;
  uint64_t count = 0;
  for (const Recording* each : run.images()) {
    for (const auto& [failure, tail] : each->All<recording::FailureRecord>()) {
      count += failure.count;
      if (failure.count == 0) continue;
      if (image == nullptr ||
          each->OnMachineClock(failure.time) >= image->OnMachineClock(last.time))
        std::tie(image, last) = std::pair(each, failure);
    }
  }
  if (image == nullptr) return std::nullopt;
  std::vector<recording::StackId> stacks;
  OutOfMemory failure{.device = DeviceName(run, *image, last.device),
                      .pid = image->header.pid,
                      .seconds = RunClock(run).SecondsOf(*image, last.time),
                      .requested = last.requested,
                      .in_use = last.in_use,
                      .cached = last.cached,
                      .count = count,
                      .site = run.SiteOf({image, last.stack}, SiteRole::kAllocated),
                      .holders = RowsByLine(run, *image, &recording::DeviceSiteRecord::at_failure,
                                            last.device, stacks)};
  for (size_t i = 0; i < stacks.size(); ++i)
    failure.holders[i].holders = HoldersNear(run, *image, stacks[i], last.time);
  return failure;
}

}  // namespace whoholds::analysis
