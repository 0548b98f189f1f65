// How much memory a small object takes. Whatever reaches the minimum size is a block, and is left
// out.
#pragma once

#include <cstdint>

#include "hooks/python/objects.h"

namespace whoholds::hooks::python {

class ObjectSizes {
 public:
  struct Size {
    uint64_t own = 0;   // What the interpreter allocated for it.
    uint64_t data = 0;  // What numpy or torch did.
  };

  ObjectSizes(Objects& objects, uint64_t min_size) : objects_(objects), min_size_(min_size) {}

  Size Of(const Object* object, Objects::Kind kind);

 private:
  uint64_t IfSmall(uint64_t bytes) const { return bytes < min_size_ ? RoundUp(bytes, 16) : 0; }
  uint64_t DataOfTensor(const Object* tensor);

  Objects& objects_;
  uint64_t min_size_;
  uint64_t tensors_ = 0;
  uint64_t tensor_bytes_ = 0;
};

}  // namespace whoholds::hooks::python
