// A DLL's operator new serves only that DLL, so these are the shim's own.

#include "platform/private_heap.h"

#include <mimalloc.h>

#include <new>

#include "platform/exclusive.h"
#include "platform/windows/nt.h"
#include "platform/windows/own_pages.h"

namespace whoholds::platform {
namespace {

void* Allocate(size_t size) {
  // Whatever is committed is charged to the program, used or not.
  static constinit bool is_set_up = false;
  if (!std::exchange(is_set_up, true)) mi_option_disable(mi_option_eager_commit);
  return mi_malloc(size);
}

void* OrAbandon(void* block) {
  if (block == nullptr) Abandon();
  return block;
}

}  // namespace

void TrimPrivateHeap() { mi_collect(true); }

// mimalloc gives pages back after a delay, which no collection cuts short in a segment that is in
// use.
void SetLargeWork(bool is_under_way) {
  static constinit long usual_delay = 0;  // NOLINT(google-runtime-int): mimalloc's type.
  if (is_under_way) usual_delay = mi_option_get(mi_option_decommit_delay);
  if (!is_under_way) TrimPrivateHeap();
  mi_option_set(mi_option_decommit_delay, is_under_way ? 0 : usual_delay);
}

// mimalloc's VirtualAlloc.
extern "C" void* whoholds_heap_pages(void* address, size_t size, DWORD type, DWORD protection) {
  if ((type & MEM_RESERVE) != 0) return MapOwnPages(size, type & (MEM_RESERVE | MEM_COMMIT));
  const nt::Status status =
      nt::NtAllocateVirtualMemory(nt::Self(), &address, 0, &size, type, protection);
  return nt::Succeeded(status) ? address : nullptr;
}

}  // namespace whoholds::platform

using whoholds::platform::Allocate;
using whoholds::platform::OrAbandon;

void* operator new(size_t size) { return OrAbandon(Allocate(size)); }
void* operator new[](size_t size) { return OrAbandon(Allocate(size)); }
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return Allocate(size); }
void operator delete(void* block) noexcept { mi_free(block); }
void operator delete[](void* block) noexcept { mi_free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { mi_free(block); }
void operator delete[](void* block, size_t /*size*/) noexcept { mi_free(block); }
