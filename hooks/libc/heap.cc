// The malloc family. Below the minimum size, each is three comparisons and a jump.

#include "hooks/hook.h"
#include "hooks/libc/real.h"
#include "hooks/libc/sampling.h"

namespace whoholds::hooks {
namespace {

using tracker::IsLarge;
using tracker::Observe;
using tracker::Tracker;
using tracker::small_blocks::AreFollowed;

// On overflow the real function fails, and the size is never used.
size_t Product(size_t count, size_t size) {
  return __builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size;
}

template <typename Function, typename... Arguments>
[[gnu::noinline]] void* AllocateLarge(size_t size, Function& function, Arguments... arguments) {
  return Allocated(function(arguments...), size);
}

template <typename Function, typename... Arguments>
[[gnu::noinline]] void* AllocateSmall(size_t size, Function& function, Arguments... arguments) {
  return AllocatedSmall(function(arguments...), size);
}

template <typename Function, typename... Arguments>
[[gnu::always_inline]] inline void* Allocate(size_t size, Function& function,
                                             Arguments... arguments) {
  if (IsLarge(size)) [[unlikely]]
    return AllocateLarge(size, function, arguments...);
  if (IsSampleDue(size) || AreFollowed()) [[unlikely]]
    return AllocateSmall(size, function, arguments...);
  return function(arguments...);
}

void* AllocatedAny(void* block, size_t size) {
  if (IsLarge(size)) return Allocated(block, size);
  return IsSampleDue(size) || AreFollowed() ? AllocatedSmall(block, size) : block;
}

[[gnu::noinline]] void* Reallocate(void* block, size_t size) {
  native::Moving moving(block);
  recording::BlockId id{};
  if (MayBeFollowed(block) && !IsLarge(size)) {
    Freeing(block);
  } else if (MayBeFollowed(block)) {
    Observe([&](Tracker& t) { id = t.BeforeReallocate(reinterpret_cast<uint64_t>(block)); });
  }
  void* moved = real::realloc(block, size);
  if (moved == nullptr && size != 0) moving.Failed();
  if (id == recording::BlockId{}) return AllocatedAny(moved, size);
  Observe(
      [&](Tracker& t) { t.AfterMove(id, moved != nullptr ? Range::At(moved, size) : Range{}); });
  return moved;
}

[[gnu::noinline]] void FreeFollowed(void* block) {
  if (AreFollowed()) tracker::small_blocks::Remove(reinterpret_cast<uint64_t>(block));
  if (MayBeFollowed(block)) Freeing(block);
  real::free(block);
}

}  // namespace

WHOHOLDS_HOOK("malloc", void*, Malloc, (size_t size)) { return Allocate(size, real::malloc, size); }

WHOHOLDS_HOOK("calloc", void*, Calloc, (size_t count, size_t size)) {
  return Allocate(Product(count, size), real::calloc, count, size);
}

WHOHOLDS_HOOK("aligned_alloc", void*, AlignedAlloc, (size_t alignment, size_t size)) {
  return Allocate(size, real::aligned_alloc, alignment, size);
}

WHOHOLDS_HOOK("memalign", void*, Memalign, (size_t alignment, size_t size)) {
  return Allocate(size, real::memalign, alignment, size);
}

WHOHOLDS_HOOK("valloc", void*, Valloc, (size_t size)) { return Allocate(size, real::valloc, size); }

WHOHOLDS_HOOK("pvalloc", void*, Pvalloc, (size_t size)) {
  return Allocate(size, real::pvalloc, size);
}

WHOHOLDS_HOOK("posix_memalign", int, PosixMemalign, (void** out, size_t alignment, size_t size)) {
  const int error = real::posix_memalign(out, alignment, size);
  if (error == 0) AllocatedAny(*out, size);
  return error;
}

WHOHOLDS_HOOK("realloc", void*, Realloc, (void* block, size_t size)) {
  if (!IsLarge(size) && !MayBeFollowed(block) && !AreFollowed())
    return IsSampleDue(size) ? AllocateSmall(size, real::realloc, block, size)
                             : real::realloc(block, size);
  return Reallocate(block, size);
}

WHOHOLDS_HOOK("reallocarray", void*, Reallocarray, (void* block, size_t count, size_t size)) {
  // glibc's own calls realloc, which would count the block again.
  const size_t bytes = Product(count, size);
  return bytes != SIZE_MAX ? Realloc(block, bytes) : real::reallocarray(block, count, size);
}

WHOHOLDS_HOOK("free", void, Free, (void* block)) {
  if (MayBeFollowed(block) || AreFollowed()) [[unlikely]]
    return FreeFollowed(block);
  real::free(block);
}

}  // namespace whoholds::hooks
