// Which places are resident, asked of the real kernel.

#include "tracker/blocks/memory_reader.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>

#include "tests/unit/tracker/tracker_fixture.h"

namespace whoholds::tracker {
namespace {

using testing::ElementsAre;

// Two blocks of two pages, with a page between them. Only the first page of each is written.
class NearPlacesTest : public testing::Test {
 protected:
  void SetUp() override {
    pages_ = static_cast<char*>(
        mmap(nullptr, 5 * PageSize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    ASSERT_NE(pages_, MAP_FAILED);
    madvise(pages_, 5 * PageSize(), MADV_NOHUGEPAGE);
    pages_[0] = pages_[3 * PageSize()] = 1;
  }
  void TearDown() override {
    for (const uint64_t first : {0, 3}) munmap(pages_ + (first * PageSize()), 2 * PageSize());
  }

  void UnmapGap() { ASSERT_EQ(munmap(pages_ + (2 * PageSize()), PageSize()), 0); }

  std::vector<bool> Ask() {
    Block low{.address = reinterpret_cast<uint64_t>(pages_), .size = 2 * PageSize()};
    Block high{.address = low.address + (3 * PageSize()), .size = 2 * PageSize()};
    const std::array<Place, 5> places = {
        {{&high, 0}, {&low, PageSize()}, {&low, 8}, {&high, PageSize() - 4}, {&low, low.size}}};
    std::vector<bool> answers;
    InsideTheLibrary([&](const std::string& /*folder*/) {
      RealMachine machine;
      answers = MemoryReader(machine, work_).AreResident(places, 8);
    });
    return answers;
  }

  uint64_t calls() const { return work_.calls; }

 private:
  char* pages_ = nullptr;
  recording::Work work_;
};

TEST_F(NearPlacesTest, TakeOneQuestion) {
  EXPECT_THAT(Ask(), ElementsAre(true, false, true, false, false));
  EXPECT_EQ(calls(), 1);
  UnmapGap();
}

TEST_F(NearPlacesTest, AreAnsweredAcrossAHole) {
  UnmapGap();
  EXPECT_THAT(Ask(), ElementsAre(true, false, true, false, false));
}

}  // namespace
}  // namespace whoholds::tracker
