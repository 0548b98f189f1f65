// The system's heaps. Every C runtime gets its blocks from one, so malloc and operator new are seen
// here, once, in whichever runtime and however it was linked.

#include "hooks/hook.h"
#include "hooks/win32/commit_ledger.h"
#include "hooks/win32/hook.h"

namespace whoholds::hooks::win32 {
namespace {

using AllocateFunction = void*(HANDLE, ULONG, size_t);
using FreeFunction = BOOL(HANDLE, ULONG, void*);
using ReallocateFunction = void*(HANDLE, ULONG, void*, size_t);

bool IsOfInterest(const void* block) {
  return MayBeFollowed(block) || charged_pointers.MayContain(block);
}

void AddBlock(Tracker& tracker, HANDLE heap, Range addresses) {
  // An allocator that pads the block for alignment is about to report it under its own name.
  const size_t outer = std::exchange(outer_allocator.size, 0);
  StackId stack{};
  if (outer != 0 && addresses.size() - outer <= PageSize()) {
    stack = tracker.CaptureStack();
  } else {
    tracker.OnAllocate(addresses, recording::Allocator::kMalloc);
    stack = tracker.blocks().Locate(addresses.begin).block->stack;
  }
  CommitLedger::Of(tracker).OnHeapBlock(heap, addresses, stack);
}

void RemoveBlock(Tracker& tracker, uint64_t address) {
  tracker.OnFree(address);
  CommitLedger::Of(tracker).OnHeapFree(address);
}

[[gnu::noinline]] void* AllocateLarge(HANDLE heap, ULONG flags, size_t size,
                                      AllocateFunction* real) {
  void* block = real(heap, flags, size);
  if (block != nullptr) Observe([&](Tracker& t) { AddBlock(t, heap, Range::At(block, size)); });
  return block;
}

void* Allocate(Original<AllocateFunction> real, HANDLE heap, ULONG flags, size_t size) {
  return IsLarge(size) ? AllocateLarge(heap, flags, size, real.function) : real(heap, flags, size);
}

// Before the real free: afterwards another thread may already own the address.
[[gnu::noinline]] BOOL FreeFollowed(HANDLE heap, ULONG flags, void* block, FreeFunction* real) {
  Observe([&](Tracker& t) { RemoveBlock(t, AddressOf(block)); });
  return real(heap, flags, block);
}

BOOL Free(Original<FreeFunction> real, HANDLE heap, ULONG flags, void* block) {
  return IsOfInterest(block) ? FreeFollowed(heap, flags, block, real.function)
                             : real(heap, flags, block);
}

[[gnu::noinline]] void* ReallocateFollowed(HANDLE heap, ULONG flags, void* block, size_t size,
                                           ReallocateFunction* real) {
  const uint64_t address = AddressOf(block);
  recording::BlockId id{};
  CommitLedger::HeapBlock before;
  if (IsOfInterest(block)) {
    Observe([&](Tracker& t) {
      if (!IsLarge(size)) return RemoveBlock(t, address);
      id = t.BeforeReallocate(address);
      before = CommitLedger::Of(t).OnHeapFree(address);
    });
  }
  void* moved = real(heap, flags, block, size);
  if (!IsLarge(size)) return moved;
  Observe([&](Tracker& t) {
    const Range now = moved != nullptr ? Range::At(moved, size) : Range{};
    if (id == recording::BlockId{} && moved != nullptr) return AddBlock(t, heap, now);
    t.AfterMove(id, now);
    if (before.size == 0) return;
    CommitLedger::Of(t).OnHeapBlock(heap, now.empty() ? Range::Of(address, before.size) : now,
                                    before.stack);
  });
  return moved;
}

void* Reallocate(Original<ReallocateFunction> real, HANDLE heap, ULONG flags, void* block,
                 size_t size) {
  return IsLarge(size) || IsOfInterest(block)
             ? ReallocateFollowed(heap, flags, block, size, real.function)
             : real(heap, flags, block, size);
}

void* Destroy(Original<void*(HANDLE)> real, HANDLE heap) {
  if (heap != GetProcessHeap()) {  // That one refuses.
    Observe([&](Tracker& t) {
      for (const uint64_t address : CommitLedger::Of(t).BlocksOf(heap)) RemoveBlock(t, address);
    });
  }
  return real(heap);
}

// The Win32 names are mostly forwarded to ntdll's, and so pass through no import of the system's.
constexpr std::array kHeapHooks = {
    Hook{"RtlAllocateHeap", Reach::kAll, kRoutesOf<Allocate>},
    Hook{"HeapAlloc", Reach::kProgram, kRoutesOf<Allocate>},
    Hook{"RtlFreeHeap", Reach::kAll, kRoutesOf<Free>},
    Hook{"HeapFree", Reach::kProgram, kRoutesOf<Free>},
    Hook{"RtlReAllocateHeap", Reach::kAll, kRoutesOf<Reallocate>},
    Hook{"HeapReAlloc", Reach::kProgram, kRoutesOf<Reallocate>},
    Hook{"RtlDestroyHeap", Reach::kAll, kRoutesOf<Destroy>},
};

}  // namespace

std::span<const Hook> HeapHooks() { return kHeapHooks; }

}  // namespace whoholds::hooks::win32
