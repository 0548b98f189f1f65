#include "hooks/python/allocators.h"

#include <array>

#include "tracker/session.h"

namespace whoholds::hooks::python {
namespace {

using tracker::Observe;
using tracker::Tracker;

// PyMemAllocatorEx. Its context is left as it is, so another thread may call while this is written.
struct AllocatorTable {
  void* context;
  void* (*allocate)(void* context, size_t size);
  void* (*allocate_zeroed)(void* context, size_t count, size_t size);
  void* (*reallocate)(void* context, void* block, size_t size);
  void (*release)(void* context, void* block);
};

enum Domain : uint8_t { kRawDomain, kBufferDomain, kObjectDomain };
constinit std::array<AllocatorTable, 3> wrapped{};

void* Announce(void* block, size_t size) {
  if (block != nullptr && tracker::IsLarge(size)) [[unlikely]] {
    Observe(
        [&](Tracker& t) { t.OnAllocate(Range::At(block, size), recording::Allocator::kMalloc); });
  }
  return block;
}

void Retire(void* block) {
  if (tracker::followed_pointers.MayContain(block)) [[unlikely]]
    Observe([&](Tracker& t) { t.OnFree(reinterpret_cast<uint64_t>(block)); });
}

void* Resize(const AllocatorTable& next, void* block, size_t size) {
  recording::BlockId id{};
  if (!tracker::IsLarge(size)) {
    Retire(block);
  } else if (tracker::followed_pointers.MayContain(block)) {
    Observe([&](Tracker& t) { id = t.BeforeReallocate(reinterpret_cast<uint64_t>(block)); });
  }
  void* moved = next.reallocate(next.context, block, size);
  if (id == recording::BlockId{}) return Announce(moved, size);
  Observe([&](Tracker& t) { t.AfterMove(id, Range::At(moved, moved != nullptr ? size : 0)); });
  return moved;
}

template <size_t kDomain>
constexpr AllocatorTable kWrappers = {
    nullptr,
    [](void* context, size_t size) {
      return Announce(wrapped[kDomain].allocate(context, size), size);
    },
    [](void* context, size_t count, size_t size) {
      return Announce(wrapped[kDomain].allocate_zeroed(context, count, size), count * size);
    },
    [](void* /*context*/, void* block, size_t size) {
      return Resize(wrapped[kDomain], block, size);
    },
    [](void* context, void* block) {
      Retire(block);
      wrapped[kDomain].release(context, block);
    }};

}  // namespace

void WrapAllocators(const Interpreter& interpreter) {
  using Access = void (*)(int domain, AllocatorTable* table);
  const auto get =
      reinterpret_cast<Access>(platform::FindExport(interpreter.module, "PyMem_GetAllocator"));
  const auto set =
      reinterpret_cast<Access>(platform::FindExport(interpreter.module, "PyMem_SetAllocator"));
  if (get == nullptr || set == nullptr) return;
  const auto wrap = [&](Domain domain, AllocatorTable wrappers) {
    get(domain, &wrapped[domain]);
    wrappers.context = wrapped[domain].context;
    set(domain, &wrappers);
  };
  // Up to 3.14 the raw one is malloc.
  if (interpreter.layout.minor >= 15) wrap(kRawDomain, kWrappers<kRawDomain>);
  wrap(kBufferDomain, kWrappers<kBufferDomain>);
  wrap(kObjectDomain, kWrappers<kObjectDomain>);
}

}  // namespace whoholds::hooks::python
