// A std::pmr::memory_resource over a tagged heap. Link whoholds::allocators.
#ifndef WHOHOLDS_MEMORY_RESOURCE_HPP_
#define WHOHOLDS_MEMORY_RESOURCE_HPP_

#include <memory_resource>
#include <new>

#include "whoholds/heap.h"

namespace whoholds {
inline namespace v1 {

// Resources with one tag share a heap and its figures, and are equal.
class MemoryResource final : public std::pmr::memory_resource {
 public:
  explicit MemoryResource(const char* tag) : heap_(whoholds_heap_get(tag)) {}

  whoholds_heap_stats stats() const {
    whoholds_heap_stats stats{};
    stats.size = sizeof stats;
    whoholds_heap_get_stats(heap_, &stats);
    return stats;
  }

 private:
  void* do_allocate(size_t size, size_t alignment) override {
    void* block = whoholds_heap_allocate(heap_, size, alignment);
    if (block == nullptr) throw std::bad_alloc();
    return block;
  }

  void do_deallocate(void* block, size_t /*size*/, size_t /*alignment*/) override {
    whoholds_heap_free(block);
  }

  bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override {
    const auto* resource = dynamic_cast<const MemoryResource*>(&other);
    return resource != nullptr && resource->heap_ == heap_;
  }

  whoholds_heap* heap_;
};

}  // namespace v1
}  // namespace whoholds

#endif  // WHOHOLDS_MEMORY_RESOURCE_HPP_
