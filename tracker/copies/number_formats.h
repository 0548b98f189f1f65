// How the bits of a number are laid out.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>

#include "recording/format/dtype.h"

namespace whoholds::tracker {

// Which bits stand for no number.
enum class Nan : uint8_t {
  kLargestExponent,  // That exponent also has the infinities.
  kAllOnes,
  kNegativeZero,
};

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;
  Nan nan = Nan::kLargestExponent;

  int Bias() const { return (1 << (exponent_bits - 1)) - (nan == Nan::kNegativeZero ? 0 : 1); }
};

inline std::optional<FloatFormat> FormatOf(recording::DType type) {
  using recording::DType;
  switch (type) {
    case DType::kF16:
      return FloatFormat{5, 10};
    case DType::kBF16:
      return FloatFormat{8, 7};
    case DType::kF32:
      return FloatFormat{8, 23};
    case DType::kF8E4M3:
      return FloatFormat{4, 3, Nan::kAllOnes};
    case DType::kF8E4M3Fnuz:
      return FloatFormat{4, 3, Nan::kNegativeZero};
    case DType::kF8E5M2Fnuz:
      return FloatFormat{5, 2, Nan::kNegativeZero};
    // These two have no bit left for a sign.
    case DType::kF8E8M0:
      return FloatFormat{8, 0, Nan::kAllOnes};
    case DType::kF8E5M3:
      return FloatFormat{5, 3, Nan::kAllOnes};
    case DType::kF8E5M2:
      return FloatFormat{5, 2};
    default:
      return std::nullopt;
  }
}

template <typename T>
T Load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

}  // namespace whoholds::tracker
