#include "tracker/copies/casts.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "tracker/copies/elements.h"
#include "tracker/copies/number_formats.h"

namespace whoholds::tracker {
namespace {

using recording::DType;

// Compares two floats by their bits alone, which is many times as fast as decoding them.
class FloatPair {
 public:
  static std::optional<FloatPair> Of(DType from, DType to) {
    const auto format = [](DType type) {
      return type == DType::kF64 ? FloatFormat{11, 52} : FormatOf(type);
    };
    const bool narrows = SizeOf(from) > SizeOf(to);
    const auto wide = format(narrows ? from : to);
    const auto narrow = format(narrows ? to : from);
    if (!wide || !narrow || SizeOf(from) == SizeOf(to)) return std::nullopt;
    return FloatPair(*wide, *narrow, narrows);
  }

  // False says nothing: tiny, huge and twice-rounded values are left to IsCastOf.
  bool SurelyMatch(uint64_t from, uint64_t to) const {
    return DoubtOf(narrows_ ? from : to, narrows_ ? to : from) == 0;
  }

  // The same as a number, which is zero for a match. Without branches, so that it can be
  // vectorised.
  template <typename Word>
  Word DoubtOf(Word wide, Word narrow) const {
    const auto word = [](auto value) { return static_cast<Word>(value); };
    const Word size = narrow & ((Word{1} << narrow_sign_) - 1);
    const Word widened =
        ((narrow >> narrow_sign_) << wide_sign_) | ((size << shift_) + word(offset_));
    return word((wide | narrow) != 0) & (word(size - word(least_) >= word(beyond_ - least_)) |
                                         word(wide - widened + word(slack_) > word(2 * slack_)));
  }

 private:
  FloatPair(FloatFormat wide, FloatFormat narrow, bool narrows)
      : narrows_(narrows),
        wide_sign_(wide.exponent_bits + wide.fraction_bits),
        narrow_sign_(narrow.exponent_bits + narrow.fraction_bits),
        shift_(wide.fraction_bits - narrow.fraction_bits),
        offset_(static_cast<uint64_t>(wide.Bias() - narrow.Bias()) << wide.fraction_bits),
        slack_(narrows ? uint64_t{1} << (shift_ - 1) : 0),
        least_(uint64_t{1} << narrow.fraction_bits),
        beyond_((uint64_t{1} << narrow_sign_) - least_) {}

  bool narrows_;
  int wide_sign_;
  int narrow_sign_;
  int shift_;
  uint64_t offset_;
  uint64_t slack_;  // Half a step of the narrower type.
  uint64_t least_;  // The narrower type's normal numbers.
  uint64_t beyond_;
};

uint64_t BitsAt(const char* bytes, uint64_t size) {
  if (size == 4) return Load<uint32_t>(bytes);
  if (size == 2) return Load<uint16_t>(bytes);
  return size == 1 ? Load<uint8_t>(bytes) : Load<uint64_t>(bytes);
}

// Values that lie side by side are tried so many at once. Compilers vectorise a loop of fixed
// length.
constexpr uint64_t kRun = 32;

template <typename First, typename Second, typename Doubt>
bool HasNoDoubt(const char* first, const char* second, Doubt doubt) {
  decltype(doubt(First{}, Second{})) any = 0;
  for (uint64_t i = 0; i < kRun; ++i)
    any |= doubt(Load<First>(first + (i * sizeof(First))),
                 Load<Second>(second + (i * sizeof(Second))));
  return any == 0;
}

template <typename Wide, typename Narrow>
bool IsRunOfFloats(const FloatPair& floats, const char* wide, const char* narrow) {
  return HasNoDoubt<Wide, Narrow>(wide, narrow,
                                  [floats](Wide a, Wide b) { return floats.DoubtOf(a, b); });
}

// Returns what `visit` does for a value of that type, or false if it is no common integer.
template <typename Visit>
bool WithInteger(DType type, Visit visit) {
  if (type == DType::kU8 || type == DType::kBool) return visit(uint8_t{});
  if (type == DType::kI8) return visit(int8_t{});
  if (type == DType::kU16) return visit(uint16_t{});
  if (type == DType::kI16) return visit(int16_t{});
  if (type == DType::kU32) return visit(uint32_t{});
  if (type == DType::kI32) return visit(int32_t{});
  return type == DType::kI64 && visit(int64_t{});
}

template <typename From>
bool IsRunOfIntegers(const char* from, Strided to) {
  if (to.type == DType::kF32) {
    return HasNoDoubt<From, uint32_t>(from, to.first, [](From a, uint32_t b) {
      return std::bit_cast<uint32_t>(static_cast<float>(a)) ^ b;
    });
  }
  if (to.type == DType::kF64) {
    return HasNoDoubt<From, uint64_t>(from, to.first, [](From a, uint64_t b) {
      return std::bit_cast<uint64_t>(static_cast<double>(a)) ^ b;
    });
  }
  return WithInteger(to.type, [&]<typename To>(To) {
    return HasNoDoubt<From, To>(from, to.first,
                                [](From a, To b) { return std::cmp_equal(a, b) ? 0U : 1U; });
  });
}

// For the common casts. False says nothing.
bool IsSurelyRunOfCasts(Strided from, Strided to, const std::optional<FloatPair>& floats) {
  if (floats) {
    const auto [narrow, wide] =
        std::minmax(from, to, [](Strided a, Strided b) { return a.step < b.step; });
    if (wide.step == 4 && narrow.step == 2)
      return IsRunOfFloats<uint32_t, uint16_t>(*floats, wide.first, narrow.first);
    return wide.step == 8 && narrow.step == 4 &&
           IsRunOfFloats<uint64_t, uint32_t>(*floats, wide.first, narrow.first);
  }
  return WithInteger(from.type,
                     [&]<typename From>(From) { return IsRunOfIntegers<From>(from.first, to); });
}

bool AreCastsOneByOne(Strided from, Strided to, uint64_t count,
                      const std::optional<FloatPair>& floats) {
  const uint64_t from_size = SizeOf(from.type);
  const uint64_t to_size = SizeOf(to.type);
  const bool is_same_word = from.type == to.type && to_size <= sizeof(uint64_t);
  for (uint64_t i = 0; i < count; ++i) {
    const char* source = from.first + (i * from.step);
    const char* copy = to.first + (i * to.step);
    const uint64_t before = BitsAt(source, from_size);
    const uint64_t after = BitsAt(copy, to_size);
    if (floats ? floats->SurelyMatch(before, after) : is_same_word && before == after) continue;
    if (!IsCastOf(from.type, source, to.type, copy)) return false;
  }
  return true;
}

}  // namespace

bool AreCastsOf(Strided from, Strided to, uint64_t count) {
  const std::optional<FloatPair> floats = FloatPair::Of(from.type, to.type);
  const bool is_dense = from.step == SizeOf(from.type) && to.step == SizeOf(to.type);
  for (; is_dense && count >= kRun; count -= kRun) {
    if (!IsSurelyRunOfCasts(from, to, floats) && !AreCastsOneByOne(from, to, kRun, floats))
      return false;
    from.first += kRun * from.step;
    to.first += kRun * to.step;
  }
  return AreCastsOneByOne(from, to, count, floats);
}

}  // namespace whoholds::tracker
