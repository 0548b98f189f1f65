#include "hooks/native/small_heap.h"

#include <atomic>

#include "platform/process.h"
#include "tracker/blocks/small_blocks.h"

namespace whoholds::hooks::native {
namespace {

namespace small_blocks = tracker::small_blocks;

int64_t first_process = 0;
std::atomic<int> moves_under_way{0};

}  // namespace

void FollowSmallBlocks() {
  first_process = platform::ProcessId();
  small_blocks::Follow();
}

void StopFollowingSmallBlocks() {
  small_blocks::StopFollowing();
  first_process = 0;
}

bool IsFork() { return first_process != 0 && first_process != platform::ProcessId(); }

Moving::Moving(void* block)
    : block_(block), counted_(block != nullptr && small_blocks::AreFollowed()) {
  if (!counted_) return;
  ++moves_under_way;
  size_ = small_blocks::Remove(reinterpret_cast<uint64_t>(block));
}

Moving::~Moving() {
  if (counted_) --moves_under_way;
}

void Moving::Failed() {
  if (size_ != 0) small_blocks::Add(Range::At(block_, size_));
}

bool Moving::IsUnderWay() { return moves_under_way != 0; }

}  // namespace whoholds::hooks::native
