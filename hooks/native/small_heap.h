// What the allocation hooks do for a small block while small_blocks::AreFollowed().
#pragma once

#include <cstddef>
#include <cstdint>

#include "recording/options/options.h"
#include "tracker/blocks/block.h"

namespace whoholds::hooks::native {

// Call both inside RunExclusive.
void FollowSmallBlocks(const recording::Options& options);
void StopFollowingSmallBlocks();

// Whether this process was forked since then.
bool IsFork();

// Returns the block, which may be null.
void* AllocatedSmall(void* block, size_t size);

// For the length of a realloc, during which no scan can see the block's contents.
class Moving {
 public:
  explicit Moving(void* block);
  Moving(const Moving&) = delete;
  Moving& operator=(const Moving&) = delete;
  ~Moving();

  // The block stays where it was.
  void Failed();

  static bool IsUnderWay();

 private:
  void* block_;
  uint64_t size_ = 0;
  bool counted_ = false;
};

// Stacks are taken for a few of the small blocks, at even steps of allocated bytes.
struct Sample {
  tracker::StackId stack{};
  int64_t process = 0;
};
// Null if the block has none. Call inside RunExclusive.
const Sample* SampleAt(uint64_t address);

}  // namespace whoholds::hooks::native
