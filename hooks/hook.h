// How a hook takes a symbol's place.
#pragma once

#include <cstddef>

#include "hooks/native/scan.h"
#include "hooks/native/small_heap.h"
#include "recording/format/format.h"
#include "tracker/blocks/small_blocks.h"
#include "tracker/session.h"

// Defines `function` and exports it as `symbol`, which preload/exports.map must list too. The C++
// name differs, so that it cannot clash with the system's declaration.
#define WHOHOLDS_HOOK(symbol, result, function, parameters)                             \
  extern "C" [[gnu::visibility("default")]] result function parameters __asm__(symbol); \
  result function parameters

// Exports a hook under a second symbol.
#define WHOHOLDS_ALIAS(symbol, original) \
  __asm__(".globl " symbol "\n.type " symbol ", %function\n.set " symbol ", " original)

namespace whoholds::hooks {

// An allocator that usually calls malloc names itself here first, so that the block is reported
// once and under its name.
struct OuterAllocator {
  size_t size = 0;
  recording::Allocator allocator = recording::Allocator::kMalloc;
};
inline thread_local OuterAllocator outer_allocator;

// Returns the block, which may be null.
[[gnu::noinline]] inline void* Allocated(void* block, size_t size) {
  const OuterAllocator outer = std::exchange(outer_allocator, {});
  if (block == nullptr) return nullptr;
  // malloc gives anything larger back to the kernel, so it leaves no stale words.
  if (tracker::small_blocks::AreFollowed() && size <= 32 * kMiB)
    tracker::small_blocks::Cover(Range::At(block, size));
  const auto allocator = outer.size == size ? outer.allocator : recording::Allocator::kMalloc;
  const Range addresses = Range::At(block, size);
  tracker::ObserveRoutine([&](tracker::Routine& r) { return r.Allocate(addresses, allocator); },
                          [&](tracker::Tracker& t) { t.OnAllocate(addresses, allocator); });
  return block;
}

template <typename Allocate>
[[gnu::noinline]] void* AllocateAs(recording::Allocator allocator, size_t size, Allocate allocate) {
  outer_allocator = {size, allocator};
  void* block = allocate();
  if (outer_allocator.size == 0 && tracker::followed_pointers.MayContain(block)) return block;
  outer_allocator = {size, allocator};
  return Allocated(block, size);
}

// Call it before the real free: afterwards another thread may already own the address.
[[gnu::noinline]] inline void Freeing(void* block) {
  if (tracker::small_blocks::AreFollowed()) native::BeforeFree();
  const auto address = reinterpret_cast<uint64_t>(block);
  tracker::ObserveRoutine([&](tracker::Routine& r) { return r.Free(address); },
                          [&](tracker::Tracker& t) { t.OnFree(address); });
}

inline bool MayBeFollowed(const void* block) {
  return __builtin_expect(tracker::followed_pointers.MayContain(block), 0);
}

}  // namespace whoholds::hooks
