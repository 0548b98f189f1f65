// When snapshots are due, on scripted blocks and a scripted clock.

#include "tracker/holders/snapshot_schedule.h"

#include <gtest/gtest.h>

#include "tests/unit/tracker/tracker_fixture.h"

namespace whoholds::tracker {
namespace {

using recording::Moment;

// A program whose blocks are numbers, and whose walks cost what the test says.
struct Scheduled {
  explicit Scheduled(Tables& tables) : tables(tables), schedule(tables.context) {}

  ProgramTime Allocate(uint64_t mebibytes, uint32_t stack = 1) {
    schedule.OnAdded(StackId{stack}, mebibytes * kMiB);
    return tables.Wait(kMillisecond);
  }

  // Returns whether there was one to take.
  bool Take(const std::optional<SnapshotRequest>& request) {
    if (!request) return false;
    const SnapshotSchedule::Walk walk{.reached_bytes = schedule.live_bytes() - unreached,
                                      .work = {.objects = objects}};
    const auto whole = schedule.AfterUsersObjects(*request, walk);
    whole_walks += whole ? 1 : 0;
    if (request->job) tables.context.governor.Charge(*request->job, walk.work, 0);
    schedule.Taken(whole.value_or(*request), walk);
    return true;
  }

  Tables& tables;
  SnapshotSchedule schedule;
  uint64_t objects = 1000;
  uint64_t unreached = 0;
  int whole_walks = 0;
};

void WithSchedule(recording::PauseBudget budget, absl::FunctionRef<void(Scheduled&)> test) {
  WithTables({.snapshot_budget = budget}, [&](Tables& tables) {
    Scheduled program(tables);
    test(program);
  });
}

TEST(SnapshotScheduleTest, NothingIsDueBelowTheSizeOfAFinding) {
  WithSchedule({}, [](Scheduled& program) {
    program.Allocate(7);
    EXPECT_FALSE(program.schedule.Due());
    EXPECT_FALSE(program.schedule.WantedAt(Moment::kTeardown));
    program.Allocate(1);
    EXPECT_EQ(program.schedule.Due().value().moment, Moment::kGrowth);
  });
}

TEST(SnapshotScheduleTest, ANewHighIsFollowedUpOnce) {
  WithSchedule({}, [](Scheduled& program) {
    program.Allocate(64);
    ASSERT_TRUE(program.Take(program.schedule.Due()));
    EXPECT_TRUE(program.schedule.WantsFollowUp());
    EXPECT_FALSE(program.schedule.Due());
    program.tables.Wait(2 * kLasting);
    EXPECT_EQ(program.schedule.Due().value().moment, Moment::kPlateau);
    program.Take(program.schedule.Due());
    program.tables.Wait(3600 * kSecond);
    EXPECT_FALSE(program.schedule.Due());
  });
}

TEST(SnapshotScheduleTest, SoIsAnOldHighThatOtherStacksReachAgain) {
  WithSchedule({}, [](Scheduled& program) {
    const ProgramTime born = program.Allocate(64);
    program.Take(program.schedule.Due());
    program.tables.Wait(2 * kLasting);
    program.Take(program.schedule.Due());
    program.schedule.OnRemoved(StackId{1}, 64 * kMiB, born);
    program.Allocate(62, 2);
    ASSERT_TRUE(program.Take(program.schedule.Due()));
    EXPECT_TRUE(program.schedule.WantsFollowUp());
  });
}

TEST(SnapshotScheduleTest, AnHourOfTrainingTakesFewSnapshots) {
  WithSchedule({}, [](Scheduled& program) {
    int taken = 0;
    for (int step = 0; step < 36'000; ++step) {
      const ProgramTime born = program.Allocate(64);
      taken += program.Take(program.schedule.Due()) ? 1 : 0;
      program.tables.Wait(99 * kMillisecond);
      program.schedule.OnRemoved(StackId{1}, 64 * kMiB, born);
    }
    EXPECT_GT(taken, 10);
    EXPECT_LT(taken, 40);
    EXPECT_EQ(EffortOf(program.tables.context.writer, Job::kGrowthSnapshot).refusals, 0);
  });
}

TEST(SnapshotScheduleTest, SnapshotsOfALeakGrowWithTheLogarithmOfItsSize) {
  WithSchedule({}, [](Scheduled& program) {
    int taken = 0;
    uint64_t seen = 0;
    for (int mebibytes = 0; mebibytes < 16'384; ++mebibytes) {
      program.Allocate(1);
      if (!program.Take(program.schedule.Due())) continue;
      ++taken;
      seen = program.schedule.live_bytes();
    }
    EXPECT_LT(taken, 250);
    EXPECT_GT(seen, 14 * kGiB);
  });
}

TEST(SnapshotScheduleTest, LaterSleepsAreSpacedOut) {
  WithSchedule({}, [](Scheduled& program) {
    program.Allocate(64);
    std::vector<int> taken;
    for (int sleep = 0; sleep < 10'000; ++sleep) {
      if (program.Take(program.schedule.WantedAt(Moment::kSleep))) taken.push_back(sleep);
      program.tables.Wait(50 * kMillisecond);
    }
    ASSERT_GT(taken.size(), 12);
    EXPECT_EQ(taken[11], 11);
    EXPECT_LT(taken.size(), 50);
    EXPECT_GT(taken.back(), 7000);
  });
}

TEST(SnapshotScheduleTest, TheWholeHeapIsWalkedOnlyForBytesThatTheUsersObjectsDoNotReach) {
  WithSchedule({}, [](Scheduled& program) {
    program.Allocate(64);
    program.Take(program.schedule.WantedAt(Moment::kSleep));
    EXPECT_EQ(program.whole_walks, 0);
    program.unreached = 16 * kMiB;
    program.Take(program.schedule.WantedAt(Moment::kSleep));
    EXPECT_EQ(program.whole_walks, 1);
    // That walk did not reach them either, so another would tell nothing.
    program.Take(program.schedule.WantedAt(Moment::kSleep));
    EXPECT_EQ(program.whole_walks, 1);
  });
}

TEST(SnapshotScheduleTest, CostlyGrowthLeavesTheLastSnapshotItsTurn) {
  WithSchedule({}, [](Scheduled& program) {
    program.objects = 1'000'000;
    for (uint64_t mebibytes = 8; mebibytes < 1'000'000; mebibytes *= 2) {
      program.Allocate(mebibytes);
      program.Take(program.schedule.Due());
    }
    const auto growth = EffortOf(program.tables.context.writer, Job::kGrowthSnapshot);
    EXPECT_GT(growth.runs, 0);
    EXPECT_GT(growth.refusals, 0);
    EXPECT_TRUE(program.schedule.WantedAt(Moment::kTeardown));
  });
}

TEST(SnapshotScheduleTest, NearALimitOneIsTakenWhateverIsLeft) {
  WithSchedule({1, 0}, [](Scheduled& program) {
    program.tables.machine.limit = {.limit = 1000 * kMiB, .used = 700 * kMiB};
    program.Allocate(64);
    program.Take(program.schedule.Due());
    const auto is_due_at = [&](uint64_t used) {
      program.tables.machine.limit.used = used * kMiB;
      program.tables.Wait(5 * kSecond);
      return program.Take(program.schedule.Due());
    };
    EXPECT_FALSE(is_due_at(790));
    EXPECT_TRUE(is_due_at(810));
    EXPECT_FALSE(is_due_at(890));
    EXPECT_TRUE(is_due_at(910));
  });
}

TEST(SnapshotScheduleTest, OffTakesNone) {
  WithSchedule({0, 0}, [](Scheduled& program) {
    program.tables.machine.limit = {.limit = 100 * kMiB, .used = 99 * kMiB};
    program.Allocate(64);
    program.schedule.Demand(1);
    EXPECT_FALSE(program.schedule.Due());
    EXPECT_FALSE(program.schedule.WantedAt(Moment::kTeardown));
  });
}

}  // namespace
}  // namespace whoholds::tracker
