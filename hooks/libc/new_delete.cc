// Operator new and delete. Allocators such as jemalloc define their own, which never call malloc.
//
// A C program has none at its start, but may load C++ later. Then these do what the C++ library
// would, and turn to it only to report a failure.

#include <dlfcn.h>

#include <algorithm>

#include "hooks/hook.h"
#include "hooks/libc/real.h"
#include "hooks/libc/sampling.h"
#include "platform/modules.h"

// The symbol, the parameters, and their names. `align_val_t` is a size_t, and `nothrow_t` comes
// by address.
// clang-format off
#define WHOHOLDS_NEW_OPERATORS(X) \
  X(_Znwm, (size_t size), size) \
  X(_Znam, (size_t size), size) \
  X(_ZnwmRKSt9nothrow_t, (size_t size, const void* tag), size, tag) \
  X(_ZnamRKSt9nothrow_t, (size_t size, const void* tag), size, tag) \
  X(_ZnwmSt11align_val_t, (size_t size, size_t alignment), size, alignment) \
  X(_ZnamSt11align_val_t, (size_t size, size_t alignment), size, alignment) \
  X(_ZnwmSt11align_val_tRKSt9nothrow_t, (size_t size, size_t alignment, const void* tag), size, alignment, tag) \
  X(_ZnamSt11align_val_tRKSt9nothrow_t, (size_t size, size_t alignment, const void* tag), size, alignment, tag)
#define WHOHOLDS_DELETE_OPERATORS(X) \
  X(_ZdlPv, (void* block), block) \
  X(_ZdaPv, (void* block), block) \
  X(_ZdlPvm, (void* block, size_t size), block, size) \
  X(_ZdaPvm, (void* block, size_t size), block, size) \
  X(_ZdlPvRKSt9nothrow_t, (void* block, const void* tag), block, tag) \
  X(_ZdaPvRKSt9nothrow_t, (void* block, const void* tag), block, tag) \
  X(_ZdlPvSt11align_val_t, (void* block, size_t alignment), block, alignment) \
  X(_ZdaPvSt11align_val_t, (void* block, size_t alignment), block, alignment) \
  X(_ZdlPvmSt11align_val_t, (void* block, size_t size, size_t alignment), block, size, alignment) \
  X(_ZdaPvmSt11align_val_t, (void* block, size_t size, size_t alignment), block, size, alignment) \
  X(_ZdlPvSt11align_val_tRKSt9nothrow_t, (void* block, size_t alignment, const void* tag), block, alignment, tag) \
  X(_ZdaPvSt11align_val_tRKSt9nothrow_t, (void* block, size_t alignment, const void* tag), block, alignment, tag)
// clang-format on

namespace whoholds::hooks {
namespace {

#define WHOHOLDS_DECLARE(symbol, ...) void* next##symbol = nullptr;
WHOHOLDS_NEW_OPERATORS(WHOHOLDS_DECLARE)
WHOHOLDS_DELETE_OPERATORS(WHOHOLDS_DECLARE)

// The program's own, if it has them.
void* (*host_malloc)(size_t) = nullptr;
void* (*host_aligned_alloc)(size_t, size_t) = nullptr;
// Whether the operators are an allocator's own.
bool bypasses_malloc = false;

void* TryAllocate(size_t size, const void* /*tag*/ = nullptr) {
  return host_malloc(std::max<size_t>(size, 1));
}

void* TryAllocate(size_t size, size_t alignment, const void* /*tag*/ = nullptr) {
  if (alignment == 0 || size > SIZE_MAX - alignment) return nullptr;
  return host_aligned_alloc(alignment, RoundUp(std::max<size_t>(size, 1), alignment));
}

template <typename... Rest>
[[gnu::noinline]] void* FailToAllocate(const char* symbol, size_t size, Rest... rest) {
  void* late = platform::FindNextExport(symbol);
  // Without a C++ library there is nothing to throw with.
  if (late == nullptr && (std::is_pointer_v<Rest> || ...)) return nullptr;
  if (late == nullptr) __builtin_abort();
  return reinterpret_cast<void* (*)(size_t, Rest...)>(late)(size, rest...);
}

bool NeedsSmallBlocks() { return tracker::small_blocks::AreFollowed() && bypasses_malloc; }

template <typename... Rest>
[[gnu::noinline]] void* NewFromMalloc(const char* symbol, size_t size, Rest... rest) {
  void* block = TryAllocate(size, rest...);
  return block != nullptr ? block : FailToAllocate(symbol, size, rest...);
}

template <typename... Rest>
[[gnu::always_inline]] inline void* PassOn(void* next, const char* symbol, size_t size,
                                           Rest... rest) {
  return next != nullptr ? reinterpret_cast<void* (*)(size_t, Rest...)>(next)(size, rest...)
                         : NewFromMalloc(symbol, size, rest...);
}

template <typename... Rest>
[[gnu::noinline]] void* NewSlowly(void* next, const char* symbol, size_t size, Rest... rest) {
  const auto allocate = [=] { return PassOn(next, symbol, size, rest...); };
  if (tracker::IsLarge(size)) return AllocateAs(recording::Allocator::kNew, size, allocate);
  return bypasses_malloc ? AllocatedSmall(allocate(), size) : allocate();
}

template <typename... Rest>
[[gnu::noinline]] void DeleteSlowly(void* next, void* block, Rest... rest) {
  if (NeedsSmallBlocks()) tracker::small_blocks::Remove(reinterpret_cast<uint64_t>(block));
  if (MayBeFollowed(block)) Freeing(block);
  return reinterpret_cast<void (*)(void*, Rest...)>(next)(block, rest...);
}

template <typename... Rest>
[[gnu::always_inline]] inline void* New(void* next, const char* symbol, size_t size, Rest... rest) {
  if (tracker::IsLarge(size) ||
      (bypasses_malloc && (IsSampleDue(size) || tracker::small_blocks::AreFollowed()))) [[unlikely]]
    return NewSlowly(next, symbol, size, rest...);
  return PassOn(next, symbol, size, rest...);
}

template <typename... Rest>
[[gnu::always_inline]] inline void Delete(void* next, void* block, Rest... rest) {
  if (MayBeFollowed(block) || tracker::small_blocks::AreFollowed()) [[unlikely]]
    return DeleteSlowly(next, block, rest...);
  return reinterpret_cast<void (*)(void*, Rest...)>(next)(block, rest...);
}

}  // namespace

void real::FindOperators() {
  host_malloc = reinterpret_cast<decltype(host_malloc)>(dlsym(RTLD_DEFAULT, "malloc"));
  host_aligned_alloc =
      reinterpret_cast<decltype(host_aligned_alloc)>(dlsym(RTLD_DEFAULT, "aligned_alloc"));
  const auto find =
      platform::ShimPrecedesLibc() ? platform::FindNextExport : platform::FindHostExport;
#define WHOHOLDS_FIND(symbol, ...) next##symbol = find(#symbol);
  WHOHOLDS_NEW_OPERATORS(WHOHOLDS_FIND)
  WHOHOLDS_DELETE_OPERATORS(WHOHOLDS_FIND)
  // `free` stands in for each of them: it ignores the registers of further arguments.
  void* const host_free = dlsym(RTLD_DEFAULT, "free");
#define WHOHOLDS_DEFAULT(symbol, ...) \
  if (next##symbol == nullptr) next##symbol = host_free;
  WHOHOLDS_DELETE_OPERATORS(WHOHOLDS_DEFAULT)
  const auto module = platform::ModuleAt(reinterpret_cast<uint64_t>(next_Znwm));
  bypasses_malloc = module && platform::FindExport(*module, "malloc") != nullptr;
}

#define WHOHOLDS_NEW(symbol, parameters, ...)               \
  WHOHOLDS_HOOK(#symbol, void*, Hook##symbol, parameters) { \
    return New(next##symbol, #symbol, __VA_ARGS__);         \
  }
WHOHOLDS_NEW_OPERATORS(WHOHOLDS_NEW)

#define WHOHOLDS_DELETE(symbol, parameters, ...) \
  WHOHOLDS_HOOK(#symbol, void, Hook##symbol, parameters) { Delete(next##symbol, __VA_ARGS__); }
WHOHOLDS_DELETE_OPERATORS(WHOHOLDS_DELETE)

}  // namespace whoholds::hooks
