#include "tracker/account/malloc_heap.h"

#include <algorithm>

namespace whoholds::tracker {

uint64_t MallocHeap::Spare(const std::optional<Walk>& walk) const {
  return SaturatingSub(resident,
                       walk ? SaturatingSub(walk->in_use + sampled, walk->sampled) : sampled);
}

void MallocHeap::Divide(const std::optional<Walk>& walk, uint64_t noise, const ShareKey& freed,
                        const ShareKey& unsampled, Shares& out) const {
  const uint64_t spare = walk || Spare(walk) >= noise ? Spare(walk) : 0;
  AddShare(out, freed, spare);
  uint64_t in_use = resident - spare;
  // The fewer the samples, the more they may be off.
  if (in_use >= sampled + (sampled / 4) + noise) {
    AddShare(out, unsampled, in_use - sampled);
    in_use = sampled;
  }
  if (sampled == 0) return AddShare(out, {.sort = Sort::kSmallBlocks}, in_use);
  const double scale = static_cast<double>(in_use) / static_cast<double>(sampled);
  for (const auto& [key, bytes] : samples)
    AddShare(out, key, static_cast<uint64_t>(scale * static_cast<double>(bytes)));
}

}  // namespace whoholds::tracker
