// How the account divides what it has measured.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "tests/unit/tracker/tracker_fixture.h"
#include "tracker/account/arena_log.h"
#include "tracker/account/glibc_heap.h"
#include "tracker/account/malloc_heap.h"
#include "tracker/account/pool_growth.h"
#include "tracker/account/samples.h"

namespace whoholds::tracker {
namespace {

using ::testing::Pair;
using ::testing::UnorderedElementsAre;

constexpr ShareKey kFreedShare{.sort = Sort::kFreed};
constexpr ShareKey kEarlierShare{.sort = Sort::kSmallBlocks, .detail = Detail::kEarlier};
constexpr ShareKey kLineShare{.sort = Sort::kSmallBlocks, .stack = StackId{1}};

Shares Divided(uint64_t resident, uint64_t sampled, std::optional<MallocHeap::Walk> walk) {
  Shares shares;
  MallocHeap{resident, sampled, {{kLineShare, sampled}}}.Divide(walk, 10, kFreedShare,
                                                                kEarlierShare, shares);
  return shares;
}

TEST(MallocHeapTest, TheErrorOfSamplesIsNotCalledFreed) {
  EXPECT_THAT(Divided(105, 100, {}), UnorderedElementsAre(Pair(kLineShare, 105)));
  EXPECT_THAT(Divided(50, 100, {}), UnorderedElementsAre(Pair(kLineShare, 50)));
  EXPECT_THAT(Divided(300, 100, {}),
              UnorderedElementsAre(Pair(kLineShare, 100), Pair(kFreedShare, 200)));
}

TEST(MallocHeapTest, SamplesCarryAWalkForward) {
  const MallocHeap::Walk walk{.in_use = 500, .sampled = 60};
  EXPECT_THAT(
      Divided(600, 100, walk),
      UnorderedElementsAre(Pair(kLineShare, 100), Pair(kEarlierShare, 440), Pair(kFreedShare, 60)));
}

TEST(PoolGrowthTest, WhatGoesIsTakenFromTheLatestLine) {
  constexpr ShareKey::Name kLibrary{1};
  const auto line = [&](uint32_t id) {
    return ShareKey{.sort = Sort::kPool, .stack = StackId{id}, .name = kLibrary};
  };
  PoolGrowth pools;
  for (const auto& [bytes, stack] : {std::pair(100U, 1U), std::pair(300U, 2U)}) {
    pools.Update({{kLibrary, bytes}});
    EXPECT_TRUE(pools.LacksLine());
    pools.SetLine(StackId{stack});
  }
  pools.Update({{kLibrary, 150}});
  EXPECT_FALSE(pools.LacksLine());
  Shares shares;
  pools.AddTo(shares);
  EXPECT_THAT(shares, UnorderedElementsAre(Pair(line(1), 100), Pair(line(2), 50)));
}

TEST(GlibcHeapTest, CountsTheChunksInUseOfAWholeChain) {
  WithTables([](Tables& tables) {
    // In use, free, in use, and the top. A size's lowest bit is about the chunk before it.
    std::vector<uint64_t> heap(64);
    heap[1] = 32 | 1;
    heap[5] = 64 | 1;
    heap[13] = 96;
    heap[25] = 320 | 1;
    const auto sum = [&] {
      return glibc::SumOfUsedChunks(tables.context.reader, Range::At(heap.data(), 512),
                                    [](Range chunk) { return chunk.size(); });
    };
    EXPECT_EQ(sum(), 32 + 96);
    heap[13] = 4096;
    EXPECT_EQ(sum(), std::nullopt);
    heap[13] = 0;
    EXPECT_EQ(sum(), std::nullopt);
  });
}

TEST(ArenaLogTest, KeepsWhenEachWindowLastChanged) {
  WithTables([](Tables& tables) {
    std::vector<char> bytes(kMiB);
    Block arena{.id = BlockId{1}, .address = Range::At(bytes.data(), kMiB).begin, .size = kMiB};
    ArenaLog log(tables.context);
    const auto check = [&] {
      log.Check({&arena});
      const recording::Recording recording = ReadBack(tables.context.writer);
      EXPECT_EQ(recording.All<recording::ArenaRecord>().size(), 1);
      return recording.All<recording::ArenaRecord>().front().record;
    };
    tables.Wait(kSecond);
    const recording::ArenaRecord first = check();
    EXPECT_FALSE(first.rewritten.IsSet());
    bytes[0] = 1;
    tables.Wait(kSecond);
    const recording::ArenaRecord second = check();
    EXPECT_GT(second.checked, first.checked);
    EXPECT_EQ(second.changed[0], second.checked);
    EXPECT_EQ(second.changed[1], first.checked);
    EXPECT_EQ(second.rewritten, second.checked);
    // Another arena takes the record of the one that has gone.
    arena.id = BlockId{2};
    EXPECT_FALSE(check().rewritten.IsSet());
  });
}

TEST(SamplesTest, AreSpacedMoreWidelyWhileTheBudgetIsSpent) {
  WithTables([](Tables& tables) {
    Samples samples(tables.context, tables.filter);
    const uint64_t usual = samples.interval();
    const auto take = [&] {
      samples.Add(kSmallestPage, {.bytes = samples.interval()});
      samples.Remove(kSmallestPage);
      return samples.interval();
    };
    EXPECT_EQ(take(), usual);
    tables.context.governor.Charge(Job::kSamples, {.bytes = kGiB}, 0);
    EXPECT_EQ(take(), 2 * usual);
    tables.Wait(1000 * kSecond);
    EXPECT_EQ(take(), usual);
  });
}

}  // namespace
}  // namespace whoholds::tracker
