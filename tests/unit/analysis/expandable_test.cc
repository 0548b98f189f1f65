#include "analysis/gpu/expandable.h"

#include <gtest/gtest.h>

#include <vector>

namespace whoholds::analysis {
namespace {

// A page of large tensors is 20 MiB, and one of small tensors 2 MiB.
recording::PieceRecord Tensor(uint64_t mebibytes, uint64_t born, uint64_t died = 0) {
  return {.size = mebibytes * kMiB,
          .born = ProgramTime(born),
          .died = ProgramTime(died),
          .block = recording::BlockId{born},
          .pool = recording::Pool::kCache};
}

ExpandablePages Replayed(const std::vector<recording::PieceRecord>& pieces, uint64_t request = 0) {
  return ReplayAsExpandable(pieces, ProgramTime::Max(), request * kMiB).value();
}

TEST(ExpandableTest, NeighbouringGapsJoin) {
  const ExpandablePages pages = Replayed(
      {Tensor(40, 1, 5), Tensor(40, 2, 7), Tensor(40, 3, 6), Tensor(20, 4), Tensor(120, 8)});
  EXPECT_EQ(pages.most_mapped, 140 * kMiB);
}

TEST(ExpandableTest, AGapThatIsTooSmallStaysMappedUntilTheCacheIsEmptied) {
  const ExpandablePages pages = Replayed({Tensor(40, 1, 3), Tensor(20, 2), Tensor(60, 4)}, 40);
  EXPECT_EQ(pages.most_mapped, 120 * kMiB);
  EXPECT_EQ(pages.in_use, 80 * kMiB);
  EXPECT_EQ(pages.with_request, 120 * kMiB);
}

TEST(ExpandableTest, SmallTensorsHavePagesOfTheirOwn) {
  EXPECT_EQ(Replayed({Tensor(1, 1), Tensor(2, 2)}).in_use, 22 * kMiB);
}

TEST(ExpandableTest, AnAbsurdRequestGivesNoPrediction) {
  EXPECT_FALSE(ReplayAsExpandable({}, ProgramTime::Max(), UINT64_MAX));
}

}  // namespace
}  // namespace whoholds::analysis
