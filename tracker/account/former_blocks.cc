#include "tracker/account/former_blocks.h"

namespace whoholds::tracker {
namespace {

constexpr size_t kMostFormerBlocks = 1024;
// The many smaller ones would crowd out those that matter.
constexpr uint64_t kSmallestFormerBlock = 256 * kKiB;

}  // namespace

void FormerBlocks::Add(const Block& block) {
  if (block.size < kSmallestFormerBlock) return;
  if (ring_.size() < kMostFormerBlocks) ring_.emplace_back();
  ring_[added_++ % kMostFormerBlocks] = {block.AddressesOf(block.Whole()),
                                         {block.stack, block.holding.used_by_backward}};
}

void FormerBlocks::ForEach(const BlockTable& blocks,
                           absl::FunctionRef<void(Range, Use)> visit) const {
  IntervalMap<Use> uses;
  for (size_t i = added_ - ring_.size(); i < added_; ++i)
    uses.Assign(ring_[i % kMostFormerBlocks].first, ring_[i % kMostFormerBlocks].second);
  for (auto [range, use] : uses.In({0, UINT64_MAX})) {
    for (const auto& live : blocks.HeapBlocksIn(range)) {
      if (live.range.begin > range.begin) visit({range.begin, live.range.begin}, use);
      range.begin = live.range.end;
    }
    if (!range.empty()) visit(range, use);
  }
}

}  // namespace whoholds::tracker
