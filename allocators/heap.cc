// Tagged heaps. They use only the public API, as an application's own allocator would.

#include "whoholds/heap.h"

#include <mimalloc.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <new>

struct whoholds_heap {
  const char* tag;
  whoholds_heap* next;
  std::atomic<uint64_t> live_bytes{0};
  std::atomic<uint64_t> live_blocks{0};
  std::atomic<uint64_t> peak_bytes{0};
};

namespace {

constexpr size_t kLargestAlignment = size_t{1} << 20;

// Just before each block: torch's deleters are given nothing but the pointer.
struct Header {
  whoholds_heap* heap;
  uint64_t size : 56;
  uint64_t offset_bits : 8;  // The block lies 2 to this power into what mimalloc gave.
};
static_assert(sizeof(Header) == 16);

// A list that only grows needs no lock, which a fork could leave held.
constinit std::atomic<whoholds_heap*> heaps{nullptr};

whoholds_heap* Find(whoholds_heap* heap, const char* tag) {
  while (heap != nullptr && std::strcmp(heap->tag, tag) != 0) heap = heap->next;
  return heap;
}

void Count(whoholds_heap& heap, uint64_t size) {
  heap.live_blocks.fetch_add(1, std::memory_order_relaxed);
  const uint64_t live = heap.live_bytes.fetch_add(size, std::memory_order_relaxed) + size;
  uint64_t peak = heap.peak_bytes.load(std::memory_order_relaxed);
  while (peak < live && !heap.peak_bytes.compare_exchange_weak(peak, live)) {
  }
}

}  // namespace

whoholds_heap* whoholds_heap_get(const char* tag) {
  if (tag == nullptr) return nullptr;
  whoholds_heap* first = heaps.load();
  if (whoholds_heap* known = Find(first, tag)) return known;
  const size_t length = std::strlen(tag) + 1;
  auto* memory = static_cast<char*>(mi_malloc(sizeof(whoholds_heap) + length));
  if (memory == nullptr) return nullptr;
  std::memcpy(memory + sizeof(whoholds_heap), tag, length);
  auto* heap = new (memory) whoholds_heap{.tag = memory + sizeof(whoholds_heap), .next = first};
  while (!heaps.compare_exchange_weak(heap->next, heap)) {
    if (whoholds_heap* known = Find(heap->next, tag)) {
      mi_free(memory);
      return known;
    }
  }
  return heap;
}

void* whoholds_heap_allocate(whoholds_heap* heap, size_t size, size_t alignment) {
  if (heap == nullptr || !std::has_single_bit(alignment) || alignment > kLargestAlignment ||
      size >> 55 != 0)
    return nullptr;
  const size_t offset = std::max(alignment, sizeof(Header));
  auto* memory = static_cast<char*>(mi_malloc_aligned(offset + size, offset));
  if (memory == nullptr) return nullptr;
  char* block = memory + offset;
  new (block - sizeof(Header)) Header{heap, size, static_cast<uint8_t>(std::countr_zero(offset))};
  Count(*heap, size);
  whoholds_declare_block(block, size, heap->tag);
  return block;
}

void whoholds_heap_free(void* block) {
  if (block == nullptr) return;
  const Header header = static_cast<const Header*>(block)[-1];
  whoholds_declare_free(block, header.size);
  header.heap->live_blocks.fetch_sub(1, std::memory_order_relaxed);
  header.heap->live_bytes.fetch_sub(header.size, std::memory_order_relaxed);
  mi_free(static_cast<char*>(block) - (size_t{1} << header.offset_bits));
}

whoholds_status whoholds_heap_get_stats(const whoholds_heap* heap, whoholds_heap_stats* stats) {
  if (heap == nullptr || stats == nullptr || stats->size < sizeof(whoholds_heap_stats))
    return WHOHOLDS_INVALID_ARGUMENT;
  *stats = {.size = sizeof(whoholds_heap_stats),
            .live_bytes = heap->live_bytes.load(),
            .live_blocks = heap->live_blocks.load(),
            .peak_bytes = heap->peak_bytes.load()};
  return WHOHOLDS_OK;
}
