#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "tracker/blocks/checkpoint_header.h"
#include "tracker/blocks/interval_map.h"
#include "tracker/blocks/layout.h"
#include "tracker/blocks/page_set.h"
#include "tracker/copies/casts.h"
#include "tracker/copies/copy_ledger.h"
#include "tracker/copies/elements.h"

namespace whoholds::tracker {
namespace {

Range RandomRange(Dice& dice, uint64_t limit) {
  const uint64_t begin = dice.Below(limit);
  return {begin, begin + dice.Below(limit - begin + 1)};
}

TEST(IntervalMapTest, AgreesWithAValueForEachPoint) {
  Dice dice(1);
  IntervalMap<Origin> map;
  std::array<std::optional<uint64_t>, 64> model;
  for (int step = 0; step < 2000; ++step) {
    const Range range = RandomRange(dice, model.size());
    const uint64_t shift = dice.Below(3);
    const uint64_t action = dice.Below(3);
    if (action == 0) map.Erase(range);
    if (action == 1) map.Assign(range, {.offset = range.begin + shift});
    if (action == 2) map.Fill(range, {.offset = range.begin + shift});
    for (uint64_t at = range.begin; at < range.end; ++at) {
      if (action == 0) model[at].reset();
      if (action == 1 || (action == 2 && !model[at])) model[at] = at + shift;
    }
    size_t runs = 0;
    for (uint64_t at = 0; at < model.size(); ++at) {
      const auto parts = map.In(Range::Of(at, 1));
      ASSERT_EQ(parts.empty() ? std::nullopt : std::optional(parts[0].value.offset), model[at]);
      runs += model[at] && (at == 0 || model[at - 1] != *model[at] - 1) ? 1 : 0;
    }
    ASSERT_EQ(map.size(), runs);
  }
}

TEST(PageSetTest, AgreesWithASetOfPages) {
  Dice dice(2);
  PageSet pages;
  std::set<uint64_t> model;
  for (int step = 0; step < 300; ++step) {
    const Range range = RandomRange(dice, 1500 * PageSize());
    const bool adds = dice.Below(2) == 0;
    adds ? pages.Add(range) : pages.Remove(range);
    for (uint64_t page = range.begin / PageSize(); !range.empty() && page * PageSize() < range.end;
         ++page) {
      model.erase(page);
      if (adds) model.insert(page);
    }
    ASSERT_EQ(pages.Bytes(), model.size() * PageSize());
  }
}

TEST(MostAtOnceTest, FindsTheFullestMoment) {
  Dice dice(3);
  for (int round = 0; round < 200; ++round) {
    MostAtOnce most;
    std::array<uint64_t, 15> model{};
    for (uint64_t end = 0; end < model.size(); ++end) {
      const uint64_t begin = dice.Below(end + 1);
      const uint64_t bytes = 1 + dice.Below(100);
      most.Add(ProgramTime(begin), ProgramTime(end), bytes, end - begin);
      for (uint64_t at = begin; at <= end; ++at) model[at] += bytes;
      ASSERT_EQ(most.Best().bytes, std::ranges::max(model));
    }
  }
}

Layout Simplified(std::initializer_list<Layout::Dimension> dimensions) {
  Layout layout{DType::kF32, DType::kF16, dimensions};
  layout.Simplify();
  return layout;
}

TEST(LayoutTest, TellsContiguousFromTransposedBroadcastAndStrided) {
  EXPECT_TRUE(Simplified({{4, 6, 6}, {1, 9, 9}, {6, 1, 1}}).IsLinear());
  EXPECT_TRUE(Simplified({{4, 1, 6}, {6, 4, 1}}).IsReordered());
  const Layout broadcast = Simplified({{4, 0, 6}, {6, 1, 1}});
  EXPECT_FALSE(broadcast.IsReordered());
  EXPECT_EQ(broadcast.SourceBytes(), 24);
  EXPECT_EQ(broadcast.DestinationBytes(), 48);
  const Layout columns = Simplified({{4, 6, 10}, {6, 1, 1}});
  EXPECT_FALSE(columns.FillsDestination());
  EXPECT_EQ(columns.DestinationSpan(), 72);
}

template <typename From, typename To>
bool Casts(DType from_type, From from, DType to_type, To to) {
  return IsCastOf(from_type, reinterpret_cast<const char*>(&from), to_type,
                  reinterpret_cast<const char*>(&to));
}

// The bits are those that torch gives for 3.0, or for 4.0 where there is no fraction.
TEST(IsCastOfTest, KnowsEachFloatOfEightBits) {
  using enum recording::DType;
  const auto is_cast = [](float from, recording::DType type, uint8_t to) {
    return AreCastsOf({kF32, reinterpret_cast<const char*>(&from), 4},
                      {type, reinterpret_cast<const char*>(&to), 1}, 1);
  };
  for (const auto& [type, value, bits] :
       {std::tuple(kF8E4M3, 3.0F, 0x44), std::tuple(kF8E4M3Fnuz, 3.0F, 0x4c),
        std::tuple(kF8E5M2, 3.0F, 0x42), std::tuple(kF8E5M2Fnuz, 3.0F, 0x46),
        std::tuple(kF8E5M3, 3.0F, 0x84), std::tuple(kF8E8M0, 4.0F, 0x81)}) {
    EXPECT_TRUE(is_cast(value, type, bits)) << bits;
    EXPECT_FALSE(is_cast(value, type, bits + 2)) << bits;
  }
  // What is minus zero elsewhere is no number here.
  EXPECT_TRUE(is_cast(std::numeric_limits<float>::quiet_NaN(), kF8E4M3Fnuz, 0x80));
  EXPECT_FALSE(is_cast(0, kF8E4M3Fnuz, 0x80));
}

// Any one changed value must show, wherever in a run it lies.
template <typename From, typename To>
void ExpectExactInRuns(DType from_type, DType to_type, To (*cast)(From)) {
  std::array<From, 100> from{};
  std::array<To, 100> to{};
  for (size_t i = 0; i < from.size(); ++i) to[i] = cast(from[i] = static_cast<From>(i * 7 % 101));
  const auto are_casts = [&] {
    return AreCastsOf({from_type, reinterpret_cast<const char*>(from.data()), sizeof(From)},
                      {to_type, reinterpret_cast<const char*>(to.data()), sizeof(To)}, from.size());
  };
  EXPECT_TRUE(are_casts());
  for (size_t i = 0; i < from.size(); ++i) {
    to[i] = cast(from[i] + 2);
    EXPECT_FALSE(are_casts()) << Describe(from_type).name << " " << i;
    to[i] = cast(from[i]);
  }
}

template <typename From, typename To>
To StaticCast(From value) {
  return static_cast<To>(value);
}

TEST(IsCastOfTest, MissesNoChangeInALongRun) {
  using enum recording::DType;
  ExpectExactInRuns(kF64, kF32, StaticCast<double, float>);
  ExpectExactInRuns(kF32, kF64, StaticCast<float, double>);
  ExpectExactInRuns(kU8, kF32, StaticCast<uint8_t, float>);
  ExpectExactInRuns(kI64, kF64, StaticCast<int64_t, double>);
  ExpectExactInRuns(kI64, kI16, StaticCast<int64_t, int16_t>);
  ExpectExactInRuns(kF32, kI32, StaticCast<float, int32_t>);
  ExpectExactInRuns<float, uint16_t>(kF32, kBF16, [](float value) {
    return static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16);
  });
}

TEST(IsCastOfTest, AcceptsOnlyTheNearestValue) {
  EXPECT_TRUE(Casts(DType::kF32, 0.1F, DType::kF16, uint16_t{0x2e66}));
  EXPECT_FALSE(Casts(DType::kF32, 0.1F, DType::kF16, uint16_t{0x2e68}));
  EXPECT_TRUE(Casts(DType::kF32, 0.1F, DType::kBF16, uint16_t{0x3dcd}));
  EXPECT_TRUE(Casts(DType::kF32, 1e9F, DType::kF16, uint16_t{0x7c00}));
  EXPECT_FALSE(Casts(DType::kF32, 1.0F, DType::kF16, uint16_t{0x7c00}));
  EXPECT_FALSE(Casts(DType::kF32, 1e9F, DType::kF16, uint16_t{0x7e00}));
  EXPECT_TRUE(Casts(DType::kI8, int8_t{-3}, DType::kF64, -3.0));
  EXPECT_FALSE(Casts(DType::kF32, 2.5F, DType::kI32, 2));
}

std::string Number(uint64_t value, size_t size = 8) {
  return {reinterpret_cast<const char*>(&value), size};
}

std::string Safetensors() {
  const std::string json = R"({"w":{"dtype":"F32","shape":[2,8],"data_offsets":[0,64]}})";
  return Number(json.size()) + json + std::string(64, 'x');
}

std::string Gguf() {
  std::string file = "GGUF" + Number(3, 4) + Number(1) + Number(1);
  file += Number(1) + "k" + Number(8, 4) + Number(2) + "ab";
  file += Number(1) + "w" + Number(2, 4) + Number(8) + Number(2) + Number(0, 4) + Number(0);
  file.resize(RoundUp(file.size(), 32) + 64);
  return file;
}

CheckpointHeader HeaderOf(const std::string& file) {
  return ReadCheckpointHeader("file", file.size(), [&](uint64_t at, std::span<char> out) {
    return at < file.size() ? file.copy(out.data(), out.size(), at) : 0;
  });
}

TEST(CheckpointHeaderTest, NamesAndPlacesTheTensors) {
  for (const std::string& file : {Safetensors(), Gguf()}) {
    const CheckpointHeader header = HeaderOf(file);
    ASSERT_EQ(header.tensors.size(), 1) << header.format;
    EXPECT_EQ(header.tensors[0].label, "w f32[2, 8]");
    EXPECT_EQ(header.tensors[0].range, Range::Of(file.size() - 64, 64));
  }
}

TEST(CheckpointHeaderTest, CutOrDamagedGivesNoTensorOutsideTheFile) {
  for (const std::string& file : {Safetensors(), Gguf()}) {
    for (size_t at = 0; at < file.size(); ++at) {
      std::string damaged = file;
      damaged[at] = '\xff';
      for (const std::string& bad : {file.substr(0, at), damaged}) {
        for (const auto& tensor : HeaderOf(bad).tensors) EXPECT_LE(tensor.range.end, bad.size());
      }
    }
  }
}

}  // namespace
}  // namespace whoholds::tracker
