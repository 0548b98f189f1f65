#include "recording/effort/governor.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace whoholds::recording {
namespace {

using platform::kMillisecond;
using platform::kSecond;

Work Costing(Nanoseconds cost) { return {.items = cost / CostOf({.items = 1})}; }

struct Governed {
  explicit Governed(PauseBudget budget = {})
      : governor(budget, Side::kLibrary,
                 [this](const EffortRecord& record) { return &(records[record.job] = record); }) {}

  bool Try(Job job, Nanoseconds cost) {
    if (!governor.Allows(job, Costing(cost))) return false;
    governor.Charge(job, Costing(cost), 0);
    return true;
  }

  void UseUp(Job job) {
    while (Try(job, kMillisecond / 10)) {
    }
  }

  Nanoseconds Spent() const {
    Nanoseconds spent = 0;
    for (const auto& [job, record] : records) spent += record.cost;
    return spent;
  }

  std::map<Job, EffortRecord> records;
  Governor governor;
};

TEST(GovernorTest, AllJobsTogetherStayWithinTheBudget) {
  std::mt19937_64 random(5);
  Governed governed;
  for (Nanoseconds time = 0; time < 1000 * kSecond; time += 50 * kMillisecond) {
    governed.governor.SetRunTime(time);
    const JobSpec& spec = kJobs[random() % kJobs.size()];
    if (spec.side == Side::kLibrary)
      governed.Try(spec.job, random() % (kMillisecond << (random() % 10)));
    ASSERT_LE(governed.Spent(), kSecond + (time / 100));
  }
  EXPECT_GT(governed.Spent(), 10 * kSecond);
}

TEST(GovernorTest, AJobStopsAtItsLimitAndGoesOnAsTheRunGrows) {
  Governed governed;
  governed.UseUp(Job::kSearch);
  EXPECT_NEAR(governed.Spent(), FindJob(Job::kSearch)->of_allowance * kSecond, kMillisecond);
  governed.governor.SetRunTime(10 * kSecond);
  EXPECT_TRUE(governed.Try(Job::kSearch, kMillisecond));
}

TEST(GovernorTest, NoJobCanStarveAnother) {
  Governed governed;
  governed.governor.Charge(Job::kSleepSnapshot, Costing(60 * kSecond), 0);
  for (const JobSpec& spec : kJobs) {
    if (spec.side != Side::kLibrary) continue;
    EXPECT_EQ(governed.Try(spec.job, kMillisecond / 10), spec.job != Job::kSleepSnapshot)
        << spec.name;
  }
}

TEST(GovernorTest, ARunThatCannotFitIsRefusedBeforeItBegins) {
  Governed governed;
  EXPECT_FALSE(governed.governor.Allows(Job::kScan, Costing(2 * kSecond), 12 * kGiB));
  EXPECT_FALSE(governed.governor.Allows(Job::kScan, Costing(kSecond), 6 * kGiB));
  EXPECT_EQ(governed.records[Job::kScan].refusals, 2);
  EXPECT_EQ(governed.records[Job::kScan].most_bytes_refused, 12 * kGiB);
  EXPECT_TRUE(Governed({60 * kSecond, 0}).Try(Job::kScan, 2 * kSecond));
}

TEST(GovernorTest, ALargeProcessGetsOneSearchThroughAllItsMemory) {
  Governed governed;
  EXPECT_TRUE(governed.Try(Job::kUnlikelySearch, CostOf({.bytes = 2 * kGiB})));
  EXPECT_FALSE(governed.Try(Job::kUnlikelySearch, kMillisecond));
}

TEST(GovernorTest, ElapsedTimeIsNotCharged) {
  Governed governed;
  governed.governor.Charge(Job::kSearch, Costing(kMillisecond), 3600 * kSecond);
  EXPECT_TRUE(governed.Try(Job::kSearch, kMillisecond));
}

TEST(GovernorTest, ALongRunIsCutShortByItsWorkOrByTheLongestPause) {
  Governed governed;
  Governor& governor = governed.governor;
  EXPECT_EQ(governor.ShareUsed(Job::kGroupsAtFork, Costing(kMillisecond), kSecond / 2), 0.5);
  EXPECT_EQ(governor.ShareUsed(Job::kGroupsAtFork, Costing(kSecond), kSecond / 2), 1);
  EXPECT_EQ(governor.ShareUsed(Job::kGroupsAtFork, Costing(kMillisecond), 2 * kSecond), 1);
  // Work that no job pays for is limited to one pause.
  EXPECT_EQ(governor.ShareUsed(std::nullopt, Costing(kSecond / 4), 0), 0.25);
  governor.NoteCut(Job::kGroupsAtFork);
  EXPECT_EQ(governed.records[Job::kGroupsAtFork].refusals, 1);
  EXPECT_EQ(governed.records[Job::kGroupsAtFork].cuts, 1);
}

TEST(GovernorTest, OffLeavesTheOtherJobsTheDefault) {
  EXPECT_TRUE(Governed({0, 0}).Try(Job::kSearch, 50 * kMillisecond));
  EXPECT_FALSE(Governed({kMillisecond, 0}).Try(Job::kSearch, 50 * kMillisecond));
}

}  // namespace
}  // namespace whoholds::recording
