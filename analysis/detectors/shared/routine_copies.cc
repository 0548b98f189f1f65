#include "analysis/detectors/shared/routine_copies.h"

#include <algorithm>
#include <set>

#include "analysis/policy.h"
#include "analysis/run/device_sites.h"
#include "recording/format/dtype.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

using recording::CopySiteRecord;
using Sites = std::span<const CopySiteRecord* const>;

using recording::Sum;

struct Allocated {
  uint64_t in_all = 0;
  uint64_t at_peak = 0;
  uint64_t blocks = 0;
};

// By the stacks on one side. A forked child knows of its parent's blocks only what it held at its
// peak.
Allocated AllocatedBy(const Recording& image, Sites sites,
                      recording::StackId CopySiteRecord::* side) {
  std::set<recording::StackId> stacks;
  for (const CopySiteRecord* site : sites) stacks.insert(site->*side);
  Allocated allocated;
  for (const recording::AllocationSiteRecord& site : image.allocation_sites) {
    if (!stacks.contains(site.stack)) continue;
    allocated.in_all += std::max(site.total_bytes, Sum(site.at_peak));
    allocated.at_peak += Sum(site.at_peak);
    allocated.blocks += site.total_blocks;
  }
  return allocated;
}

// The line's copies keep replacing each other, and each is of something else: the next rows of a
// data set, or the next step's tensors.
bool IsRolling(const Recording& image, Sites sites, uint64_t bytes) {
  const Allocated copies = AllocatedBy(image, sites, &CopySiteRecord::destination_stack);
  uint64_t made = 0;
  for (const CopySiteRecord* site : sites) made += site->total_bytes;
  const CopySiteRecord& largest = *sites.front();
  const bool is_cast = (largest.relation & recording::kCast) != 0;
  const uint64_t originals =
      is_cast ? bytes / SizeOf(largest.destination_type) * SizeOf(largest.source_type) : bytes;
  const uint64_t held = std::max(bytes, copies.at_peak);
  const bool replaced = made >= policy::kReplacedIfCopied * held ||
                        (copies.blocks > 1 && copies.in_all >= policy::kReplacedIfAllocated * held);
  return replaced && AllocatedBy(image, sites, &CopySiteRecord::source_stack).in_all >=
                         policy::kFreshOriginals * originals;
}

bool Computes(const Frame& frame) {
  const std::string_view name = known::WithoutParameters(frame.function);
  return name.starts_with(known::kTorchBackwardEngine) ||
         (name.starts_with(known::kTorchOperators) &&
          known::HasWord(name, known::kTorchComputingWords));
}

// An operator that computes something else made it, to lay out or cast an input.
bool IsWorkingCopy(Run& run, const Recording& image, const CopySiteRecord& site) {
  if (site.destination_allocator != recording::Allocator::kTorch) return false;
  const Site copy = run.SiteOf({&image, site.copy_stack});
  const auto caller =
      std::ranges::find_if(copy.stack, [](const Frame& f) { return f.python || f.user; });
  return std::any_of(copy.stack.begin(), caller, Computes);
}

}  // namespace

bool IsRoutine(Run& run, const Recording& image, Sites sites, uint64_t bytes) {
  if (sites.empty()) return false;
  const recording::BytesByMemory& known = image.header.peak.attributed;
  const uint64_t peak = sites.front()->destination_memory == recording::Memory::kDevice
                            ? DevicePeak(image)
                            : Sum(known) - known[static_cast<size_t>(recording::Memory::kDevice)];
  if (bytes >= policy::kRoutineOfPeak.Of(peak)) return false;
  return IsRolling(image, sites, bytes) ||
         (bytes >= policy::kWorthReadingSymbols.Of(image.header.min_finding) &&
          IsWorkingCopy(run, image, *sites.front()));
}

}  // namespace whoholds::analysis
