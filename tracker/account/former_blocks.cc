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
  // Activations make a heap grow, and the backward pass only passes through the room that they
  // leave.
  for (const bool are_activations : {false, true}) {
    for (size_t i = added_ - ring_.size(); i < added_; ++i) {
      const auto& [range, use] = ring_[i % kMostFormerBlocks];
      if (use.was_read_by_backward == are_activations) uses.Assign(range, use);
    }
  }
  for (auto [range, use] : uses.In({0, UINT64_MAX})) {
    for (const auto& live : blocks.HeapBlocksIn(range)) {
      if (live.range.begin > range.begin) visit({range.begin, live.range.begin}, use);
      range.begin = live.range.end;
    }
    if (!range.empty()) visit(range, use);
  }
}

}  // namespace whoholds::tracker
