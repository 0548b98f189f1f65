// Compares many values with their casts, far more quickly than IsCastOf would one by one.
#pragma once

#include <cstdint>

#include "recording/format/dtype.h"

namespace whoholds::tracker {

// Values that lie `step` bytes apart.
struct Strided {
  recording::DType type;
  const char* first;
  uint64_t step;
};
// Whether each of `count` is a cast of its counterpart.
bool AreCastsOf(Strided from, Strided to, uint64_t count);

}  // namespace whoholds::tracker
