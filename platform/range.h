// A half-open range of addresses or offsets.
#pragma once

#include <algorithm>
#include <cstdint>

#include "platform/page_size.h"

namespace whoholds {

inline constexpr uint64_t kKiB = uint64_t{1} << 10;
inline constexpr uint64_t kMiB = uint64_t{1} << 20;
inline constexpr uint64_t kGiB = uint64_t{1} << 30;

// Linux maps nothing above this unless it is asked to. On x86-64 it stops at half of it.
inline constexpr uint64_t kEndOfUsualAddresses = uint64_t{1} << 48;

constexpr uint64_t RoundDown(uint64_t value, uint64_t unit) { return value - (value % unit); }
constexpr uint64_t RoundUp(uint64_t value, uint64_t unit) {
  return RoundDown(value + unit - 1, unit);
}
// The difference, or zero where it would be negative.
constexpr uint64_t SaturatingSub(uint64_t value, uint64_t limit) {
  return value > limit ? value - limit : 0;
}

struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  static constexpr Range Of(uint64_t begin, uint64_t size) { return {begin, begin + size}; }
  static Range At(const void* address, uint64_t size) {
    return Of(reinterpret_cast<uint64_t>(address), size);
  }

  constexpr uint64_t size() const { return SaturatingSub(end, begin); }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool Contains(uint64_t point) const { return begin <= point && point < end; }
  constexpr bool Contains(Range other) const { return begin <= other.begin && other.end <= end; }
  constexpr bool Overlaps(Range other) const { return !Clip(other).empty(); }
  constexpr Range Clip(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  // The same range in coordinates where `from` has become `to`.
  constexpr Range Rebase(uint64_t from, uint64_t to) const {
    return {begin - from + to, end - from + to};
  }
  Range WholePages() const { return {RoundDown(begin, PageSize()), RoundUp(end, PageSize())}; }

  friend constexpr bool operator==(Range, Range) = default;
};

}  // namespace whoholds
