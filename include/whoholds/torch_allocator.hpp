// A c10::Allocator over a tagged heap, for LibTorch 2.3 and later. Link whoholds::allocators.
#ifndef WHOHOLDS_TORCH_ALLOCATOR_HPP_
#define WHOHOLDS_TORCH_ALLOCATOR_HPP_

#include <c10/core/Allocator.h>
#include <c10/core/alignment.h>

#include <cstring>

#include "whoholds/heap.h"

namespace whoholds {
inline namespace v1 {

// Torch keeps a pointer to it in every storage, so give it static lifetime:
//
//   static whoholds::TorchAllocator allocator("tensors");
//   c10::SetCPUAllocator(&allocator, /*priority=*/1);
class TorchAllocator final : public c10::Allocator {
 public:
  explicit TorchAllocator(const char* tag) : heap_(whoholds_heap_get(tag)) {}

  c10::DataPtr allocate(size_t size) override {
    void* block = size != 0 ? whoholds_heap_allocate(heap_, size, c10::gAlignment) : nullptr;
    TORCH_CHECK_WITH(OutOfMemoryError, block != nullptr || size == 0,
                     "whoholds::TorchAllocator: cannot allocate ", size, " bytes");
    return {block, block, &whoholds_heap_free, c10::Device(c10::DeviceType::CPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &whoholds_heap_free; }

  void copy_data(void* destination, const void* source, size_t size) const override {
    if (size != 0) std::memcpy(destination, source, size);
  }

  whoholds_heap_stats stats() const {
    whoholds_heap_stats stats{};
    stats.size = sizeof stats;
    whoholds_heap_get_stats(heap_, &stats);
    return stats;
  }

 private:
  whoholds_heap* heap_;
};

}  // namespace v1
}  // namespace whoholds

#endif  // WHOHOLDS_TORCH_ALLOCATOR_HPP_
