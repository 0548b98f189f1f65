// The linker sends the shim's malloc and operator new here.

#include "platform/private_heap.h"

#include <mimalloc.h>
#include <sys/mman.h>

#include <array>
#include <cerrno>

#include "platform/exclusive.h"
#include "platform/linux/own_pages.h"
#include "platform/linux/syscall.h"
#include "platform/range.h"

namespace whoholds::platform {
namespace {

void* OrAbandon(void* block) {
  if (block == nullptr) Abandon();
  return block;
}

// The last few small blocks that were freed. mimalloc goes round a whole page before it uses one
// again, and between two events the host drives that page out of the processor's caches.
struct Spares {
  std::array<void*, 3> blocks;
  size_t count;
};
constexpr size_t kLargestSpare = 256;
constinit std::array<Spares, (kLargestSpare / 16) + 1> spares{};

void* New(size_t size) {
  if (size > kLargestSpare) return OrAbandon(mi_malloc(size));
  size = RoundUp(size, 16);
  Spares& alike = spares[size / 16];
  return alike.count > 0 ? alike.blocks[--alike.count] : OrAbandon(mi_malloc(size));
}

void Delete(void* block, size_t size) {
  if (size > kLargestSpare || block == nullptr) return mi_free(block);
  Spares& alike = spares[RoundUp(size, 16) / 16];
  if (alike.count == alike.blocks.size()) return mi_free(block);
  alike.blocks[alike.count++] = block;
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

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
extern "C" {

void* whoholds_heap_map(size_t size) {
  void* pages = MapOwnPages(size);
  return pages != nullptr ? pages : MAP_FAILED;
}

int whoholds_heap_call(int number, void* pages, size_t size, int argument) {
  const int64_t result = Syscall(number, pages, size, argument);
  if (result < 0) errno = static_cast<int>(-result);
  return result < 0 ? -1 : 0;
}

void* __wrap_malloc(size_t size) { return mi_malloc(size); }
void* __wrap_calloc(size_t count, size_t size) { return mi_calloc(count, size); }
void* __wrap_realloc(void* block, size_t size) { return mi_realloc(block, size); }
void __wrap_free(void* block) { mi_free(block); }
void* __wrap__Znwm(size_t size) { return New(size); }
void* __wrap__Znam(size_t size) { return OrAbandon(mi_malloc(size)); }
void* __wrap__ZnwmRKSt9nothrow_t(size_t size, const void* /*tag*/) {
  return mi_malloc(size > kLargestSpare ? size : RoundUp(size, 16));
}
void __wrap__ZdlPv(void* block) { mi_free(block); }
void __wrap__ZdaPv(void* block) { mi_free(block); }
void __wrap__ZdlPvm(void* block, size_t size) { Delete(block, size); }
void __wrap__ZdaPvm(void* block, size_t /*size*/) { mi_free(block); }
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace whoholds::platform
