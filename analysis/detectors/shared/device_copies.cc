#include "analysis/detectors/shared/device_copies.h"

#include <algorithm>

#include "analysis/policy.h"
#include "analysis/run/device_sites.h"
#include "recording/format/dtype.h"

namespace whoholds::analysis {
namespace {

using recording::CopySiteRecord;
using recording::Memory;
using recording::Overlap;

// A library's pinned buffer goes back to its cache unseen, with its bytes still in it. Only a
// snapshot from late in the overlap can tell that somebody was holding it.
bool IsInCache(Run& run, const Recording& image, recording::StackId stack, Overlap overlap) {
  if (std::ranges::none_of(DeviceSites(image), [&](const recording::DeviceSiteRecord& site) {
        return site.stack == stack && site.owner != recording::Owner::kProgram;
      })) {
    return false;
  }
  const Heap* last = nullptr;
  for (const Heap& heap : run.HeapsOf(image)) {
    const recording::SnapshotRecord& record = heap.record();
    const bool is_late = record.moment != recording::Moment::kGrowth ||
                         record.time >= overlap.begin + policy::kPinnedSettles;
    if (record.moment != recording::Moment::kCollection && is_late &&
        record.time >= overlap.end - overlap.longest && record.time <= overlap.end) {
      last = &heap;
    }
  }
  return last == nullptr || std::ranges::none_of(last->blocks(), [&](const HeldBlock& block) {
           return block.stack == stack && last->IsAlive(block.node);
         });
}

// A device copy that is still there after a backward pass may be an average of the weights, or
// their master copy, which every step changes unseen.
bool OutlivedBackward(Run& run, const Recording& image, const CopySiteRecord& site) {
  return std::ranges::any_of(run.HeapsOf(image), [&](const Heap& heap) {
    return std::ranges::any_of(heap.blocks(), [&](const HeldBlock& block) {
      return block.stack == site.destination_stack &&
             (block.fate & recording::kOutlivedBackward) != 0;
    });
  });
}

// Batches of a data set, or the pieces that pass through a staging buffer.
bool IsStreamed(const Recording& image, const CopySiteRecord& site) {
  uint64_t made = 0;
  uint64_t held = 0;
  for (const CopySiteRecord& other : image.copy_sites) {
    if (other.copy_stack != site.copy_stack || !IsUpload(other)) continue;
    made += other.total_bytes;
    held += std::max(other.lasting.bytes, other.open_bytes);
  }
  return made >= policy::kStreamedUploads * held;
}

}  // namespace

bool IsUpload(const CopySiteRecord& site) {
  return site.destination_memory == Memory::kDevice && site.source_memory != Memory::kDevice;
}

std::optional<Overlap> LastingOverlap(Run& run, const Recording& image, const CopySiteRecord& site,
                                      Overlap overlap) {
  const bool was_compared =
      site.evidence != 0 ? (site.evidence & recording::kUnchecked) == 0 : site.open_equal_bytes > 0;
  // Kernels go on writing to the original unseen, so a download is most often a backup.
  const bool may_have_diverged =
      site.source_memory == Memory::kDevice && !was_compared &&
      (site.destination_memory != Memory::kDevice || OutlivedBackward(run, image, site));
  if (may_have_diverged ||
      (site.source_memory == Memory::kPinned &&
       IsInCache(run, image, site.source_stack, overlap)) ||
      (site.destination_memory == Memory::kPinned &&
       IsInCache(run, image, site.destination_stack, overlap)) ||
      (IsUpload(site) && IsStreamed(image, site))) {
    return std::nullopt;
  }
  if (IsUpload(site) && (site.relation & recording::kCast) != 0) {
    overlap.bytes = overlap.bytes / SizeOf(site.destination_type) * SizeOf(site.source_type);
  }
  // The host's side counts once, however many uploads lead back to it.
  const auto source = std::ranges::find(image.allocation_sites, site.source_stack,
                                        &recording::AllocationSiteRecord::stack);
  if (IsUpload(site) && source != image.allocation_sites.end() && source->total_blocks > 0) {
    overlap.bytes = std::min(overlap.bytes, source->total_bytes);
  }
  return overlap;
}

}  // namespace whoholds::analysis
