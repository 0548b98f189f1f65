// What the search by content finds, when it runs, and what it says of the searches that it skips.

#include "tracker/copies/content_search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <vector>

#include "tests/unit/tracker/tracker_fixture.h"

namespace whoholds::tracker {
namespace {

using Occasion = ContentSearch::Occasion;
using Values = std::vector<float>;

constexpr uint64_t kFinding = 256 * kKiB;
constexpr size_t kValues = kFinding / sizeof(float);

class Searcher {
 public:
  explicit Searcher(Tables& tables)
      : tables_(tables), search_(tables.context, tables.blocks, tables.provenance) {
    tables.context.writer.header().peak.kernel[0] = kGiB;
  }

  Values Distinct(size_t count = kValues) {
    Values values(count);
    for (float& value : values) value = static_cast<float>(dice_.Below(1 << 24)) / 7;
    return values;
  }

  template <typename Value>
  Block& Add(const std::vector<Value>& values, uint32_t stack) {
    const auto* first = reinterpret_cast<const char*>(values.data());
    const auto& bytes = kept_.emplace_back(first, first + (values.size() * sizeof(Value)));
    Block& block = tables_.blocks.Add({.address = Range::At(bytes.data(), 0).begin,
                                       .size = bytes.size(),
                                       .stack = StackId{stack}});
    search_.Add(block);
    return block;
  }

  // By default, once all blocks have lasted.
  void Consider(Occasion occasion, Nanoseconds after = 2 * kLasting, bool is_new_peak = false) {
    search_.Consider(occasion, is_new_peak, has_scopes_, tables_.Wait(after));
  }

  // So that a stack has shown what it makes.
  void MissTwice(uint32_t stack) {
    for (int i = 0; i < 2; ++i) {
      Add(Distinct(), stack);
      Consider(Occasion::kRelease);
    }
  }

  // Whether the search could do without it.
  bool Free(Block& block) {
    const bool can_spare = search_.CanSpare(block);
    search_.Remove(block);
    tables_.blocks.Remove(block);
    return can_spare;
  }
  bool Collect(Block& block) {
    block.holding.is_collected = true;
    return Free(block);
  }
  void Wait(Nanoseconds time) { tables_.Wait(time); }
  bool MayWait() const { return search_.MayWait(tables_.context.clock.Recent()); }

  void HoldAtPeak(uint64_t bytes) { tables_.context.writer.header().peak.attributed[0] = bytes; }
  void Ask() {
    search_.ReopenCoarse();
    Consider(Occasion::kEnd);
  }
  void EnterScope() { has_scopes_ = true; }
  void UseUp(Job job) { tables_.context.governor.Charge(job, {.bytes = 3 * kGiB / 2}, 0); }
  recording::EffortRecord Effort(Job job) const { return EffortOf(tables_.context.writer, job); }

 private:
  Tables& tables_;
  ContentSearch search_;
  std::deque<std::vector<char>> kept_;
  Dice dice_{7};
  bool has_scopes_ = false;
};

void WithSearcher(absl::FunctionRef<void(Searcher&)> test, uint64_t min_finding = kFinding) {
  WithTables({.min_size = 4 * kKiB, .min_finding = min_finding}, [&](Tables& tables) {
    Searcher searcher(tables);
    test(searcher);
  });
}

const Block* OriginalOf(const Block& copy) {
  const auto& in = copy.links().copied_in;
  return in.empty() ? nullptr : in.begin()->second->source;
}

TEST(ContentSearchTest, FindsACopyACastAndASliceButNoOriginal) {
  WithSearcher([](Searcher& searcher) {
    const Values first = searcher.Distinct();
    const Values second = searcher.Distinct();
    const Values third = searcher.Distinct(4 * kValues);
    const std::array originals = {&searcher.Add(first, 1), &searcher.Add(second, 2),
                                  &searcher.Add(third, 3)};
    const Block& copy = searcher.Add(first, 4);
    const Block& cast = searcher.Add(std::vector<double>(second.begin(), second.end()), 5);
    const Block& slice = searcher.Add(Values(&third[kValues + 5], &third[3 * kValues]), 6);
    searcher.Consider(Occasion::kRelease);
    EXPECT_EQ(OriginalOf(copy), originals[0]);
    EXPECT_EQ(OriginalOf(cast), originals[1]);
    EXPECT_EQ(OriginalOf(slice), originals[2]);
    for (const Block* original : originals) EXPECT_EQ(OriginalOf(*original), nullptr);
  });
}

TEST(ContentSearchTest, AYoungBlockIsSearchedForOnlyAtAPeak) {
  WithSearcher([](Searcher& searcher) {
    const Values values = searcher.Distinct();
    const Block& original = searcher.Add(values, 1);
    const Block& copy = searcher.Add(values, 2);
    searcher.Consider(Occasion::kRelease, kMillisecond);
    EXPECT_EQ(OriginalOf(copy), nullptr);
    searcher.Consider(Occasion::kRelease, kMillisecond, /*is_new_peak=*/true);
    EXPECT_EQ(OriginalOf(copy), &original);
  });
}

TEST(ContentSearchTest, OnlyTemporariesThatAreTooFewForAFindingCanBeSpared) {
  WithSearcher([](Searcher& searcher) {
    const Values small = searcher.Distinct(kValues / 8);
    Block& lasting = searcher.Add(small, 1);
    searcher.Wait(2 * kLasting);
    EXPECT_FALSE(searcher.Free(lasting));
    for (int i = 0; i < 20; ++i) EXPECT_TRUE(searcher.Free(searcher.Add(small, 2)));

    for (int i = 0; i < 7; ++i) searcher.Add(small, 3);
    EXPECT_FALSE(searcher.Free(searcher.Add(small, 3)));
  });
}

TEST(ContentSearchTest, TemporariesOfManyStacksAreSparedOnlyUpToHalfAFinding) {
  WithSearcher([](Searcher& searcher) {
    std::vector<Block*> blocks;
    for (uint32_t stack = 1; stack <= 8; ++stack)
      blocks.push_back(&searcher.Add(searcher.Distinct(kValues / 8), stack));
    EXPECT_EQ(std::ranges::count_if(blocks, [&](Block* block) { return searcher.Free(*block); }),
              3);
  });
}

TEST(ContentSearchTest, GarbageCanBeSparedUnlessASnapshotSawItInUse) {
  WithSearcher([](Searcher& searcher) {
    EXPECT_TRUE(searcher.Collect(searcher.Add(searcher.Distinct(), 1)));
    Block& used = searcher.Add(searcher.Distinct(), 1);
    used.holding.last_sighting = 1;
    EXPECT_FALSE(searcher.Collect(used));
  });
}

TEST(ContentSearchTest, AStackThatMakesGarbageIsSearchedForOnlyAtASleep) {
  WithSearcher([](Searcher& searcher) {
    const Values values = searcher.Distinct();
    const Block& original = searcher.Add(values, 1);
    searcher.Collect(searcher.Add(values, 2));
    searcher.Free(searcher.Add(values, 3));
    const Block& copy = searcher.Add(values, 2);
    searcher.Consider(Occasion::kRelease);
    EXPECT_EQ(OriginalOf(copy), nullptr);
    searcher.Consider(Occasion::kSleep);
    EXPECT_EQ(OriginalOf(copy), &original);
  });
}

TEST(ContentSearchTest, ASearchWaitsASecondAtMost) {
  WithSearcher([](Searcher& searcher) {
    searcher.Consider(Occasion::kRelease);
    searcher.Wait(kSecond - kMillisecond);
    EXPECT_TRUE(searcher.MayWait());
    searcher.Wait(kMillisecond);
    EXPECT_FALSE(searcher.MayWait());
  });
}

TEST(ContentSearchTest, ARefusedSearchIsRecordedAndItsBlocksWait) {
  WithSearcher([](Searcher& searcher) {
    const Values values = searcher.Distinct();
    const Block& original = searcher.Add(values, 1);
    const Block& copy = searcher.Add(values, 2);
    searcher.UseUp(Job::kSearch);
    searcher.Consider(Occasion::kRelease);
    EXPECT_EQ(OriginalOf(copy), nullptr);
    EXPECT_EQ(searcher.Effort(Job::kSearch).refusals, 1);
    EXPECT_EQ(searcher.Effort(Job::kSearch).most_bytes_refused, 2 * kFinding);
    searcher.Consider(Occasion::kRelease, 600 * kSecond);
    EXPECT_EQ(OriginalOf(copy), &original);
  });
}

TEST(ContentSearchTest, ARefusedScanIsRecordedAndEndsAreStillMatched) {
  WithSearcher([](Searcher& searcher) {
    const Values values = searcher.Distinct(4 * kValues);
    const Block& original = searcher.Add(values, 1);
    const Block& copy = searcher.Add(values, 2);
    const Block& slice = searcher.Add(Values(&values[kValues], &values[3 * kValues]), 3);
    searcher.UseUp(Job::kScan);
    searcher.Consider(Occasion::kRelease);
    EXPECT_EQ(OriginalOf(copy), &original);
    EXPECT_EQ(OriginalOf(slice), nullptr);
    EXPECT_EQ(searcher.Effort(Job::kScan).most_bytes_refused, original.size + slice.size);
  });
}

TEST(ContentSearchTest, AStackThatMadeOnlyOriginalsWaitsForTheEndAndSaysSo) {
  WithSearcher([](Searcher& searcher) {
    const Values values = searcher.Distinct();
    const Block& original = searcher.Add(values, 1);
    searcher.MissTwice(2);
    searcher.UseUp(Job::kUnlikelySearch);
    const Block& copy = searcher.Add(values, 2);
    searcher.Consider(Occasion::kRelease);
    EXPECT_EQ(OriginalOf(copy), nullptr);
    EXPECT_EQ(searcher.Effort(Job::kUnlikelySearch).most_bytes_refused, copy.size);
    searcher.Consider(Occasion::kEnd);
    EXPECT_EQ(OriginalOf(copy), &original);
  });
}

TEST(ContentSearchTest, BlocksWaitUntilTheyMatterBesideThePeak) {
  WithSearcher([](Searcher& searcher) {
    const Values first = searcher.Distinct();
    const Block& original = searcher.Add(first, 1);
    searcher.Consider(Occasion::kRelease);
    searcher.HoldAtPeak(30 * kFinding);
    searcher.UseUp(Job::kUnlikelySearch);
    const Block& copy = searcher.Add(first, 2);
    searcher.Consider(Occasion::kRelease);
    EXPECT_EQ(OriginalOf(copy), nullptr);
    EXPECT_EQ(searcher.Effort(Job::kUnlikelySearch).most_bytes_refused, copy.size);
    searcher.Add(searcher.Distinct(), 3);
    searcher.Consider(Occasion::kRelease);
    EXPECT_EQ(OriginalOf(copy), &original);
  });
}

TEST(ContentSearchTest, AQuestionSearchesOnceMoreWhatWasSearchedCoarsely) {
  WithSearcher([](Searcher& searcher) {
    searcher.HoldAtPeak(30 * kFinding);
    const Block& block = searcher.Add(searcher.Distinct(2 * kValues), 1);
    searcher.Consider(Occasion::kRelease);
    searcher.Consider(Occasion::kEnd);
    EXPECT_EQ(block.searched, Searched::kCoarsely);
    searcher.Ask();
    EXPECT_EQ(block.searched, Searched::kDone);
  });
}

TEST(ContentSearchTest, FindsATransposeAmongManyBlocksWhoseCornersLookAlike) {
  WithSearcher([](Searcher& searcher) {
    constexpr size_t kRows = 128;
    constexpr size_t kColumns = kValues / kRows;
    Values values;
    const Block* original = nullptr;
    for (int i = 0; i < 40; ++i) {
      // As after a cast to a wider type: the low bits are zero, and the exponent is the same.
      values = searcher.Distinct();
      values.front() = values.back() = static_cast<float>(128 + i);
      original = &searcher.Add(values, 1);
    }
    Values transposed(kValues);
    for (size_t i = 0; i < kValues; ++i)
      transposed[(i % kColumns * kRows) + (i / kColumns)] = values[i];
    const Block& copy = searcher.Add(transposed, 2);
    searcher.Consider(Occasion::kEnd);
    EXPECT_EQ(OriginalOf(copy), original);
  });
}

TEST(ContentSearchTest, InAScopeAnyFindingMatters) {
  WithSearcher([](Searcher& searcher) {
    const Values values = searcher.Distinct();
    const Block& original = searcher.Add(values, 1);
    const Block& copy = searcher.Add(values, 2);
    searcher.HoldAtPeak(kGiB);
    searcher.UseUp(Job::kUnlikelySearch);
    searcher.EnterScope();
    searcher.Consider(Occasion::kRelease);
    EXPECT_EQ(OriginalOf(copy), &original);
  });
}

TEST(ContentSearchTest, ASampleShowsThatAStackHasBegunToMakeCopies) {
  WithSearcher([](Searcher& searcher) {
    std::vector<Values> originals;
    for (int i = 0; i < 100; ++i)
      searcher.Add(originals.emplace_back(searcher.Distinct(kValues / 8)), 1);
    searcher.MissTwice(2);
    std::vector<const Block*> copies;
    copies.reserve(originals.size());
    for (const Values& values : originals) copies.push_back(&searcher.Add(values, 2));
    const auto found = [&] {
      return std::ranges::count_if(copies,
                                   [](const Block* copy) { return OriginalOf(*copy) != nullptr; });
    };
    searcher.Consider(Occasion::kRelease);
    EXPECT_EQ(found(), 25);
    searcher.Consider(Occasion::kRelease);
    EXPECT_EQ(found(), 100);
  });
}

TEST(ContentSearchTest, OnlyAnUnlikelySearchInVainIsChargedAsOne) {
  WithSearcher([](Searcher& searcher) {
    const Values values = searcher.Distinct();
    const Block& original = searcher.Add(values, 1);
    searcher.MissTwice(2);
    searcher.Add(searcher.Distinct(), 2);
    searcher.Consider(Occasion::kRelease);
    EXPECT_EQ(searcher.Effort(Job::kUnlikelySearch).runs, 1);
    const Block& copy = searcher.Add(values, 2);
    searcher.Consider(Occasion::kRelease);
    EXPECT_EQ(OriginalOf(copy), &original);
    EXPECT_EQ(searcher.Effort(Job::kUnlikelySearch).runs, 1);
  });
}

TEST(ContentSearchTest, UnlikelySearchesThatPayCannotPassTheLimitOfLikelyOnes) {
  WithSearcher([](Searcher& searcher) {
    const Values values = searcher.Distinct();
    searcher.Add(values, 1);
    searcher.MissTwice(2);
    searcher.UseUp(Job::kSearch);
    const uint64_t runs = searcher.Effort(Job::kSearch).runs;
    searcher.Add(values, 2);
    searcher.Consider(Occasion::kRelease);
    EXPECT_EQ(searcher.Effort(Job::kSearch).runs, runs);
    EXPECT_EQ(searcher.Effort(Job::kUnlikelySearch).runs, 1);
  });
}

TEST(ContentSearchTest, AScanInVainEndsEarlyButNoSliceIsMissed) {
  const auto test = [](Searcher& searcher) {
    constexpr size_t kSlice = 8 * kMiB / sizeof(float);
    const Values values = searcher.Distinct(8 * kSlice);
    const Block& original = searcher.Add(values, 1);
    searcher.Consider(Occasion::kRelease);
    const uint64_t before = searcher.Effort(Job::kScan).work.bytes;
    searcher.Add(searcher.Distinct(kSlice), 2);
    searcher.Consider(Occasion::kRelease);
    EXPECT_LT(searcher.Effort(Job::kScan).work.bytes - before, original.size / 8);
    for (uint32_t i = 0; i < 6; ++i) {
      const float* first = &values[(i * kSlice) + 1000 + i];
      const Block& slice = searcher.Add(Values(first, first + kSlice), 3 + i);
      searcher.Consider(Occasion::kRelease, 60 * kSecond);
      EXPECT_EQ(OriginalOf(slice), &original);
    }
  };
  WithSearcher(test, 8 * kMiB);
}

TEST(ContentSearchTest, ABlockThatRepeatsItselfDoesNotKeepAScanGoing) {
  const auto test = [](Searcher& searcher) {
    const Block& other = searcher.Add(searcher.Distinct(64 * kMiB / sizeof(float)), 1);
    searcher.Consider(Occasion::kRelease);
    const uint64_t before = searcher.Effort(Job::kScan).work.bytes;
    Values twice = searcher.Distinct(4 * kMiB / sizeof(float));
    const Values once = twice;
    twice.insert(twice.end(), once.begin(), once.end());
    searcher.Add(twice, 2);
    searcher.Consider(Occasion::kRelease);
    EXPECT_LT(searcher.Effort(Job::kScan).work.bytes - before, other.size / 8);
  };
  WithSearcher(test, 8 * kMiB);
}

TEST(ContentSearchTest, RowsAreGatheredFromTheBlocksOfSeveralStacks) {
  const auto test = [](Searcher& searcher) {
    constexpr size_t kRow = 256;
    constexpr size_t kRows = 4096;
    constexpr size_t kTables = 4;
    std::vector<Values> tables;
    for (uint32_t stack = 1; stack <= kTables; ++stack)
      searcher.Add(tables.emplace_back(searcher.Distinct(kRow * kRows)), stack);
    searcher.Consider(Occasion::kRelease, 60 * kSecond);
    Values gathered;
    for (size_t i = 0; i < kTables * kRows; ++i) {
      const float* row = &tables[i % kTables][i / kTables * 7919 % kRows * kRow];
      gathered.insert(gathered.end(), row, row + kRow);
    }
    const Block& copy = searcher.Add(gathered, kTables + 1);
    searcher.Consider(Occasion::kRelease, 60 * kSecond);
    EXPECT_EQ(copy.links().scattered_in.size(), kTables);
  };
  WithSearcher(test, 8 * kMiB);
}

TEST(ContentSearchTest, AScanGoesOnWhileItFindsGatheredRowsButOnlyWhereTheyAre) {
  const auto test = [](Searcher& searcher) {
    constexpr size_t kRow = 100;
    constexpr size_t kRows = 22'000;
    const Block& other = searcher.Add(searcher.Distinct(256 * kMiB / sizeof(float)), 1);
    for (uint32_t round = 1; round <= 8; ++round) {
      const Values rows = searcher.Distinct(kRow * kRows);
      const Block& original = searcher.Add(rows, 2 * round);
      searcher.Consider(Occasion::kRelease, 60 * kSecond);
      Values gathered;
      for (size_t i = 0; i < kRows; ++i) {
        const float* row = &rows[i * 7919 % kRows * kRow];
        gathered.insert(gathered.end(), row, row + kRow);
      }
      const Block& copy = searcher.Add(gathered, (2 * round) + 1);
      const uint64_t before = searcher.Effort(Job::kScan).work.bytes;
      searcher.Consider(Occasion::kRelease, 60 * kSecond);
      EXPECT_LT(searcher.Effort(Job::kScan).work.bytes - before, other.size / 4) << round;
      ASSERT_EQ(copy.links().scattered_in.size(), 1) << round;
      EXPECT_EQ((*copy.links().scattered_in.begin())->source, &original);
    }
  };
  WithSearcher(test, 8 * kMiB);
}

}  // namespace
}  // namespace whoholds::tracker
