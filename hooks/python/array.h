// Reads a numpy array.
#pragma once

#include <cstdint>
#include <span>

#include "hooks/python/api.h"
#include "hooks/python/layouts/numpy.h"

namespace whoholds::hooks::python {

class Array {
 public:
  explicit Array(const Object* array) : array_(array) {}

  uint64_t Data() const { return Field<uint64_t>(array_, numpy::kArrayData); }
  bool OwnsData() const { return (Field<int>(array_, numpy::kArrayFlags) & numpy::kOwnsData) != 0; }
  const Object* Base() const { return Member(array_, numpy::kArrayBase); }
  const Object* Dtype() const { return Member(array_, numpy::kArrayDtype); }
  std::span<const uint64_t> Shape() const {
    return {Field<const uint64_t*>(array_, numpy::kArrayShape),
            Field<uint32_t>(array_, numpy::kArrayDimensions)};
  }

  uint64_t Elements() const {
    uint64_t count = 1;
    for (const uint64_t size : Shape()) count *= size;
    return count;
  }

  // The elements of an array of Python objects. Empty for a view, and for any other dtype.
  std::span<const Object* const> OwnedObjects() const {
    if (!OwnsData() || Dtype() == nullptr || Data() == 0 || Letter() != numpy::kObjectLetter)
      return {};
    return {reinterpret_cast<const Object* const*>(Data()), Elements()};
  }

  // These two need a dtype, which an array lacks while it is being made.
  char Letter() const { return Field<char>(Dtype(), numpy::kDtypeLetter); }
  uint64_t ElementSize() const {
    return Field<uint32_t>(Dtype(), numpy::kDtypeAlignmentInVersion1) != 0
               ? Field<uint32_t>(Dtype(), numpy::kDtypeSizeInVersion1)
               : Field<uint64_t>(Dtype(), numpy::kDtypeSizeInVersion2);
  }

 private:
  const Object* array_;
};

}  // namespace whoholds::hooks::python
