#include "tracker/copies/elements.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "tracker/copies/number_formats.h"

namespace whoholds::tracker {
namespace {

using recording::DType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

double PowerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

// By hand, because the host may have set the processor to take tiny floats for zero.
double DecodeFloat(uint32_t bits, FloatFormat format) {
  const uint32_t fraction_mask = (1U << format.fraction_bits) - 1;
  const uint32_t exponent_mask = (1U << format.exponent_bits) - 1;
  const uint32_t fraction = bits & fraction_mask;
  const auto exponent = static_cast<int>((bits >> format.fraction_bits) & exponent_mask);
  const double sign = (bits >> (format.fraction_bits + format.exponent_bits)) != 0 ? -1 : 1;
  if (format.nan == Nan::kNegativeZero) {
    if (sign < 0 && exponent == 0 && fraction == 0) return kNan;
  } else if (exponent == static_cast<int>(exponent_mask)) {
    if (format.nan == Nan::kLargestExponent) return fraction == 0 ? sign * kInfinity : kNan;
    if (fraction == fraction_mask) return kNan;
  }
  return sign * (exponent == 0 ? fraction : fraction + fraction_mask + 1) *
         PowerOfTwo(std::max(exponent, 1) - format.Bias() - format.fraction_bits);
}

std::optional<double> Decode(DType type, const char* bytes) {
  if (const auto format = FormatOf(type)) {
    const uint64_t size = SizeOf(type);
    if (size == 4) return DecodeFloat(Load<uint32_t>(bytes), *format);
    return DecodeFloat(size == 2 ? Load<uint16_t>(bytes) : Load<uint8_t>(bytes), *format);
  }
  switch (type) {
    case DType::kBool:
    case DType::kU8:
      return Load<uint8_t>(bytes);
    case DType::kI8:
      return Load<int8_t>(bytes);
    case DType::kI16:
      return Load<int16_t>(bytes);
    case DType::kU16:
      return Load<uint16_t>(bytes);
    case DType::kI32:
      return Load<int32_t>(bytes);
    case DType::kU32:
      return Load<uint32_t>(bytes);
    case DType::kI64:
      return static_cast<double>(Load<int64_t>(bytes));
    case DType::kU64:
      return static_cast<double>(Load<uint64_t>(bytes));
    case DType::kF64:
      return Load<double>(bytes);
    default:
      return std::nullopt;
  }
}

constexpr size_t kMostValues = 32;

bool IsEvenlySpaced(std::string_view bytes, DType type) {
  const size_t size = SizeOf(type);
  const size_t count = std::min(bytes.size() / size, kMostValues);
  const auto value = [&](size_t i) { return Decode(type, &bytes[i * size]).value_or(kNan); };
  const double first = value(0);
  const double step = (value(count - 1) - first) / static_cast<double>(count - 1);
  if (step == 0 || !std::isfinite(step)) return false;
  for (size_t i = 1; i + 1 < count; ++i) {
    if (!(std::abs(value(i) - first - (step * static_cast<double>(i))) <= std::abs(step))) {
      return false;
    }
  }
  return true;
}

size_t CountDistinct(std::string_view bytes, size_t size) {
  std::array<uint64_t, kMostValues> values{};
  const size_t count = std::min(bytes.size() / size, kMostValues);
  for (size_t i = 0; i < count; ++i) std::memcpy(&values[i], &bytes[i * size], size);
  std::sort(values.begin(), values.begin() + count);
  return std::unique(values.begin(), values.begin() + count) - values.begin();
}

// Labels and flags take few values, but change often and in no pattern.
bool IsIrregular(std::string_view bytes, size_t size) {
  constexpr size_t kFewestChanges = 8;
  const size_t count = std::min(bytes.size() / size, kMostValues);
  const auto differences = [&](size_t period) {
    size_t different = 0;
    for (size_t i = period; i < count; ++i) {
      different += bytes.substr(i * size, size) != bytes.substr((i - period) * size, size) ? 1 : 0;
    }
    return different;
  };
  for (size_t period = 2; period <= count / 2; ++period) {
    if (differences(period) * 8 <= count - period) return false;
  }
  return differences(1) >= kFewestChanges;
}

}  // namespace

bool IsCastOf(DType from_type, const char* from, DType to_type, const char* to) {
  if (from_type == to_type) return std::memcmp(from, to, SizeOf(to_type)) == 0;
  const auto before = Decode(from_type, from);
  const auto after = Decode(to_type, to);
  if (!before || !after) return false;
  if (*before == *after || (std::isnan(*before) && std::isnan(*after))) return true;
  const auto format = FormatOf(to_type);
  if (!format) return false;
  if (std::isnan(*after) && format->nan == Nan::kLargestExponent) return false;
  if (!std::isfinite(*after))
    return std::abs(*before) > PowerOfTwo((1 << (format->exponent_bits - 1)) - 1);
  // Half a step of the narrower type, with a little more for casts that round twice.
  const double magnitude = std::max(std::abs(*before), PowerOfTwo(1 - format->Bias()));
  return std::isfinite(*before) &&
         std::abs(*before - *after) <= magnitude * PowerOfTwo(-format->fraction_bits) * 0.501;
}

bool IsDistinctive(std::string_view bytes) {
  constexpr size_t kFewestWords = 12;
  return CountDistinct(bytes, 4) >= kFewestWords &&
         std::ranges::none_of(std::array{DType::kF32, DType::kF64, DType::kI16, DType::kI32,
                                         DType::kI64, DType::kU8},
                              [&](DType type) { return IsEvenlySpaced(bytes, type); });
}

bool IsDistinctive(std::string_view bytes, DType type) {
  constexpr size_t kFewestValues = 8;
  const size_t size = SizeOf(type);
  return (CountDistinct(bytes, size) >= kFewestValues || IsIrregular(bytes, size)) &&
         !IsEvenlySpaced(bytes, type);
}

}  // namespace whoholds::tracker
