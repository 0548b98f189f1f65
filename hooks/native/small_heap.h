// What the allocation hooks do for a small block while small_blocks::AreFollowed().
#pragma once

#include <cstdint>

namespace whoholds::hooks::native {

// Call both inside RunExclusive.
void FollowSmallBlocks();
void StopFollowingSmallBlocks();

// Whether this process was forked since then.
bool IsFork();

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

}  // namespace whoholds::hooks::native
