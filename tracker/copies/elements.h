// The values in a buffer: whether one is a cast of another, and whether they say anything.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "recording/format/dtype.h"

namespace whoholds::tracker {

// Whether `to` is what a cast of `from` gives: rounded to the nearest float, or the same integer.
bool IsCastOf(recording::DType from_type, const char* from, recording::DType to_type,
              const char* to);

// Whether two buffers that hold these bytes are unlikely to have been filled independently.
// Constants, masks and evenly spaced numbers are not distinctive.
bool IsDistinctive(std::string_view bytes);
bool IsDistinctive(std::string_view bytes, recording::DType type);

}  // namespace whoholds::tracker
