// Names and sizes of element types.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "recording/format/format.h"

namespace whoholds::recording {

struct DTypeInfo {
  std::string_view name;
  uint8_t size;
};

// clang-format off
inline constexpr std::array<DTypeInfo, 32> kDTypes = {{
    {"bytes", 1}, {"bool", 1}, {"u8", 1}, {"i8", 1}, {"i16", 2}, {"i32", 4}, {"i64", 8},
    {"u16", 2}, {"u32", 4}, {"u64", 8}, {"f16", 2}, {"bf16", 2}, {"f32", 4}, {"f64", 8},
    {"f8_e4m3", 1}, {"f8_e5m2", 1}, {"c64", 8}, {"c128", 16},
    {"f8_e4m3fnuz", 1}, {"f8_e5m2fnuz", 1}, {"f8_e8m0", 1}, {"f8_e5m3", 1}, {"f4_e2m1x2", 1},
    {"c32", 4}, {"bc32", 4}, {"qi8", 1}, {"qu8", 1}, {"qi32", 4}, {"qu4x2", 1}, {"qu2x4", 1},
    {"bits8", 1}, {"bits16", 2},
}};
// clang-format on

constexpr DTypeInfo Describe(DType type) {
  const auto index = static_cast<size_t>(type);
  return kDTypes[index < kDTypes.size() ? index : 0];
}

constexpr uint64_t SizeOf(DType type) { return Describe(type).size; }

}  // namespace whoholds::recording
