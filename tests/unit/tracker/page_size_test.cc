// What depends on the size of a page, with each size that a kernel for aarch64 may have.

#include "platform/page_size.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <vector>

#include "tests/unit/tracker/tracker_fixture.h"
#include "tracker/account/glibc_heap.h"
#include "tracker/account/pymalloc_pools.h"
#include "tracker/blocks/page_set.h"

namespace whoholds::tracker {
namespace {

class PageSizeTest : public testing::TestWithParam<uint64_t> {
 protected:
  void SetUp() override {
    ASSERT_TRUE(platform::InitExclusive());
    platform::page_shift = std::countr_zero(GetParam());
  }
  void TearDown() override { platform::page_shift = 0; }

  // Aligned for any size of page.
  uint64_t* Room() {
    return reinterpret_cast<uint64_t*>(RoundUp(Range::At(words_.data(), 0).begin, 64 * kKiB));
  }

 private:
  std::vector<uint64_t> words_ = std::vector<uint64_t>(128 * kKiB / 8);
};

TEST_P(PageSizeTest, RangesAndSetsTakeWholePages) {
  const uint64_t page = GetParam();
  const Range across{page - 1, page + 1};
  EXPECT_EQ(across.WholePages(), (Range{0, 2 * page}));
  PageSet pages;
  pages.Add(across);
  pages.Remove({1, 2});
  EXPECT_EQ(pages.Bytes(), page);
}

TEST_P(PageSizeTest, ResidencyCountsOnlyTheBytesAskedAbout) {
  const uint64_t page = GetParam();
  const platform::Residency resident(Range::Of(page + 100, 2 * page));
  EXPECT_EQ(resident.Bytes(), 2 * page);
  EXPECT_EQ(resident.PrivateBytes(), 3 * page);
  EXPECT_EQ(resident.BytesIn(Range::Of((2 * page) - 10, 30)), 30);
}

// The file grows by mapping more of it, which can begin only at a page.
TEST_P(PageSizeTest, ARecordingIsWholePagesAndSaysHowLargeTheyAre) {
  WithTables([](Tables& tables) {
    const std::filesystem::directory_iterator file(tables.context.options.output);
    EXPECT_EQ(std::filesystem::file_size(file->path()) % GetParam(), 0);
    EXPECT_EQ(ReadBack(tables.context.writer).header.page_size, GetParam());
  });
}

TEST_P(PageSizeTest, AChunkThatMallocMappedIsWholePages) {
  WithTables([&](Tables& tables) {
    constexpr uint64_t kIsMapped = 2;
    const auto size_of_chunk = [&](uint64_t size) {
      Room()[1] = size | kIsMapped;
      return glibc::MappedChunkAt(tables.context.reader, Range::At(Room(), 0).begin);
    };
    EXPECT_EQ(size_of_chunk(3 * GetParam()), 3 * GetParam());
    EXPECT_EQ(size_of_chunk(3 * GetParam() / 2), 0);
  });
}

// With 64 KiB, four pools share a page, and none may count all of it.
TEST_P(PageSizeTest, APoolOfObjectsCountsNoMoreThanItself) {
  WithTables([&](Tables& tables) {
    Room()[0] = 1;
    Room()[5] = ((pymalloc::kPoolSize - 16) << 32) | 80;  // Its last and its next offset.
    const pymalloc::Area pool{Range::At(Room(), pymalloc::kPoolSize), true};
    EXPECT_EQ(pymalloc::EstimateUse(tables.context.reader, {&pool, 1}).written,
              std::min(GetParam(), pymalloc::kPoolSize));
  });
}

INSTANTIATE_TEST_SUITE_P(Each, PageSizeTest, testing::Values(4 * kKiB, 16 * kKiB, 64 * kKiB));

}  // namespace
}  // namespace whoholds::tracker
