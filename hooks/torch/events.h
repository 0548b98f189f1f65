// What torch's hooked functions tell the tracker, whichever way they were hooked.
#pragma once

#include <cstdint>

#include "hooks/torch/tensor.h"

namespace whoholds::hooks::torch {

struct Handle {  // at::Tensor
  const void* impl;
};

// Torch reports mapped, shared and device storages whether or not its profiler is on.
void OnUsage(void* block, int64_t change, uint64_t allocated, uint64_t reserved, Device device);
// An allocator that has taken the place of torch's has made a tensor, or is about to free one.
void OnPluggedTensor(const uint64_t* data_pointer, uint64_t size);
void OnPluggedFree(void* block);
void OnRefusal(int64_t size, uint64_t allocated, uint64_t reserved, Device device);
void AfterCopy(const Handle& destination, const Handle& source);
// A backward pass reads a saved tensor.
void OnUnpack(const Handle& saved);

}  // namespace whoholds::hooks::torch
