// The whole tracker on scripted events.

#include "tracker/events.h"

#include <gtest/gtest.h>

#include <vector>

#include "tests/unit/tracker/tracker_fixture.h"

namespace whoholds::tracker {
namespace {

struct Watched {
  Watched(const std::string& folder, recording::PauseBudget budget)
      : tracker({.output = folder,
                 .min_size = PageSize(),
                 .min_finding = 16 * kKiB,
                 .snapshot_budget = budget},
                {"program"}, filter, {}, machine) {}

  void Event(absl::FunctionRef<void(Tracker&)> event, Nanoseconds after = kMillisecond) {
    machine.now = machine.now + after;
    tracker.BeforeEvent({});
    event(tracker);
    tracker.AfterEvent();
  }

  // Pages of the memory that stands for the program's.
  Range Pages(uint64_t first, uint64_t count) const {
    return Range::Of(Range::At(memory.data(), 0).WholePages().end + (first * PageSize()),
                     count * PageSize());
  }

  std::vector<char> memory = std::vector<char>(160 * PageSize(), 'x');
  ScriptedMachine machine;
  PointerFilter filter;
  Tracker tracker;
};

void WithTracker(recording::PauseBudget budget, absl::FunctionRef<void(Watched&)> test) {
  InsideTheLibrary([&](const std::string& folder) {
    const auto watched = std::make_unique<Watched>(folder, budget);
    ASSERT_EQ(watched->tracker.Open(), 0);
    test(*watched);
    watched->tracker.writer().Close();
  });
}

// A child inherits the tracker, but not the mapping of its parent's recording.
void BecomeForkedChild(Watched& watched) {
  watched.tracker.writer().Close();
  ASSERT_EQ(watched.tracker.Open(), 0);
}

TEST(TrackerTest, AnyEventsLeaveItsTablesInStep) {
  WithTracker({}, [](Watched& watched) {
    Dice dice(11);
    const auto any = [&] { return watched.Pages(4 * dice.Below(32), 1 + dice.Below(12)); };
    for (int step = 0; step < 4000; ++step) {
      watched.machine.resident = dice.Below(64) * kMiB;
      const auto event = [&](Tracker& t) {
        switch (const Range range = any(); dice.Below(11)) {
          case 0:
          case 1:
            return t.OnAllocate(range, Allocator::kMalloc);
          case 2:
            return t.OnFree(range.begin);
          case 3:
            return t.OnMap(range, {});
          case 4:
            return t.OnUnmap(range);
          case 5:
            return t.OnDiscard(range);
          case 6:
            return t.AfterMove(t.BeforeReallocate(range.begin), any());
          case 7:
            return t.AfterMove(t.BeforeRemap(Range::Of(range.begin, PageSize()), false), any());
          case 8:
            return t.OnSleep(kLasting);
          default:
            return t.OnCopy(range.begin, any().begin, PageSize());
        }
      };
      watched.Event(event, dice.Below(30 * kMillisecond));
      if (step % 1000 == 999) {
        BecomeForkedChild(watched);
      }
      ASSERT_EQ(watched.tracker.FindBrokenInvariant(), "") << "after step " << step;
    }
  });
}

// The bytes that a copy is recorded with, when its original goes as `release` says.
uint64_t LastingBytes(bool is_mapping, Nanoseconds after) {
  uint64_t bytes = 0;
  WithTracker({}, [&](Watched& watched) {
    const Range original = watched.Pages(0, 8);
    const Range copy = watched.Pages(8, 8);
    watched.Event([&](Tracker& t) {
      is_mapping ? t.OnMap(original, {}) : t.OnAllocate(original, Allocator::kMalloc);
      t.OnAllocate(copy, Allocator::kMalloc);
      t.OnCopy(copy.begin, original.begin, copy.size());
    });
    watched.Event([&](Tracker& t) { is_mapping ? t.OnUnmap(original) : t.OnFree(original.begin); },
                  after);
    for (const auto& site : ReadBack(watched.tracker.writer()).copy_sites)
      bytes += site.lasting.bytes;
  });
  return bytes;
}

TEST(TrackerTest, ACopyIsSettledHoweverItsOriginalGoes) {
  for (const bool is_mapping : {false, true}) {
    EXPECT_EQ(LastingBytes(is_mapping, 2 * kLasting), 8 * PageSize());
    EXPECT_EQ(LastingBytes(is_mapping, kLasting / 2), 0);
  }
}

TEST(TrackerTest, ItsOwnPausesAreNoneOfTheProgramsTime) {
  WithTracker({}, [](Watched& watched) {
    const ProgramTime before = watched.tracker.Now();
    watched.tracker.WhilePaused([&] { watched.machine.now = watched.machine.now + kSecond; });
    EXPECT_LT(watched.tracker.Now().Since(before), kMillisecond);
  });
}

TEST(TrackerTest, ASlowMachineIsRefusedNoMore) {
  const auto snapshots_taken = [](Nanoseconds each_walk) {
    int taken = 0;
    WithTracker({}, [&](Watched& watched) {
      for (uint64_t i = 0; i < 12; ++i) {
        watched.Event([&](Tracker& t) {
          t.OnAllocate(watched.Pages(8 * i, 8), Allocator::kMalloc);
          const auto request = t.snapshots().WantedAt(recording::Moment::kSleep);
          if (!request) return;
          ++taken;
          t.snapshots().Take(*request, [&](bool /*whole_heap*/, Task& task) {
            watched.machine.now = watched.machine.now + each_walk;
            task.Count({.objects = 1'000'000});
            return HolderGraph();
          });
        });
      }
    });
    return taken;
  };
  const int when_idle = snapshots_taken(kMillisecond);
  EXPECT_GT(when_idle, 1);
  EXPECT_LT(when_idle, 12);
  EXPECT_EQ(snapshots_taken(10 * kSecond), when_idle);
}

TEST(TrackerTest, AForkedChildHasItsOwnBudgetAndInheritsNoCopies) {
  WithTracker({}, [](Watched& watched) {
    const Range original = watched.Pages(0, 8);
    const Range copy = watched.Pages(8, 8);
    watched.Event([&](Tracker& t) {
      t.OnAllocate(original, Allocator::kMalloc);
      t.OnAllocate(copy, Allocator::kMalloc);
      t.OnCopy(copy.begin, original.begin, copy.size());
      t.OnSleep(kLasting);
    });
    ASSERT_EQ(EffortOf(watched.tracker.writer(), Job::kRecheck).runs, 1);
    BecomeForkedChild(watched);
    watched.Event([](Tracker& t) { t.OnEnd(recording::Ending::kExit); }, kSecond);
    EXPECT_EQ(EffortOf(watched.tracker.writer(), Job::kRecheck).runs, 0);
    EXPECT_TRUE(ReadBack(watched.tracker.writer()).copy_sites.empty());
    EXPECT_NE(watched.tracker.blocks().Locate(copy.begin).block, nullptr);
    EXPECT_EQ(watched.tracker.blocks().HeldBlockAt(copy.begin), nullptr);
  });
}

}  // namespace
}  // namespace whoholds::tracker
