// When resident memory is read, and how long a peak lasts.

#include "tracker/peak/peak_meter.h"

#include <gtest/gtest.h>

#include "tests/unit/tracker/tracker_fixture.h"

namespace whoholds::tracker {
namespace {

using Due = PeakMeter::Due;

void AfterAPeak(absl::FunctionRef<void(Tables&, PeakMeter&)> test) {
  WithTables([&](Tables& tables) {
    PeakMeter meter(tables.context, tables.blocks, tables.files);
    tables.machine.resident = 100 * kMiB;
    ASSERT_EQ(meter.Measure(Due::kRequired).value_or(PeakMeter::Reading{}).in_use, 100 * kMiB);
    test(tables, meter);
  });
}

TEST(PeakMeterTest, APeakLastsUntilMuchIsReleased) {
  AfterAPeak([](Tables& tables, PeakMeter& meter) {
    const auto goes_on_after = [&](uint64_t released) {
      const ProgramTime before = tables.Wait(kMillisecond);
      meter.Released(released);
      meter.Measure(Due::kRequired);
      return tables.context.writer.header().peak.time > before;
    };
    EXPECT_TRUE(goes_on_after(64 * kKiB));
    EXPECT_FALSE(goes_on_after(4 * kMiB));
  });
}

TEST(PeakMeterTest, AMarkThatOurOwnWorkSetIsNotTheProgramsPeak) {
  AfterAPeak([](Tables& tables, PeakMeter& meter) {
    const recording::PeakState& peak = tables.context.writer.header().peak;
    tables.machine.high_water = 120 * kMiB;  // A high of the program's that no hook saw.
    tables.context.scratch.Begin();
    tables.machine.high_water = 180 * kMiB;
    tables.context.scratch.End();
    meter.Measure(Due::kRequired);
    EXPECT_EQ(peak.high_water, 120 * kMiB);

    // Below our mark, a new high is still read before it is released.
    tables.machine.resident = 150 * kMiB;
    meter.Released(kMiB);
    EXPECT_EQ(meter.DueBeforeRelease(50 * kMiB), Due::kRequired);

    tables.machine.high_water = 200 * kMiB;
    meter.Measure(Due::kRequired);
    EXPECT_EQ(peak.high_water, 200 * kMiB);
  });
}

TEST(PeakMeterTest, CodeCountsInThePeakButDoesNotChooseIt) {
  AfterAPeak([](Tables& tables, PeakMeter& meter) {
    const recording::PeakState& peak = tables.context.writer.header().peak;
    tables.machine.code = 110 * kMiB;
    tables.machine.resident += 2 * kMiB;
    meter.Measure(Due::kRequired);
    EXPECT_EQ(recording::Sum(peak.kernel), 100 * kMiB);
    EXPECT_EQ(peak.high_water, 102 * kMiB);

    tables.machine.resident = 120 * kMiB;
    meter.Measure(Due::kRequired);
    EXPECT_EQ(recording::Sum(peak.kernel), 230 * kMiB);
  });
}

TEST(PeakMeterTest, TheReleaseThatEndsAPeakIsMeasured) {
  AfterAPeak(
      [](Tables&, PeakMeter& meter) { EXPECT_EQ(meter.DueBeforeRelease(kMiB), Due::kRequired); });
}

TEST(PeakMeterTest, ANewHighIsMeasuredAfterALongCalm) {
  AfterAPeak([](Tables& tables, PeakMeter& meter) {
    meter.Released(kMiB);
    for (int i = 0; i < 1000; ++i) ASSERT_EQ(meter.DueBeforeRelease(kMiB), Due::kNo);
    tables.machine.resident += 16 * kMiB;
    bool is_due = false;
    for (int i = 0; i < 4; ++i) is_due |= meter.DueBeforeRelease(kMiB) == Due::kRequired;
    EXPECT_TRUE(is_due);
  });
}

TEST(PeakMeterTest, GrowthIsMeasuredOnlyWhenMoreGoesThanHasCome) {
  AfterAPeak([](Tables& tables, PeakMeter& meter) {
    constexpr uint64_t kBlock = 256 * kKiB;
    meter.Released(kMiB);
    for (int i = 0; i < 100; ++i) {
      meter.Added(2 * kBlock);
      tables.machine.resident += kBlock;
      ASSERT_EQ(meter.DueBeforeResize(kBlock), Due::kNo);
      ASSERT_EQ(meter.DueBeforeRelease(kBlock), Due::kNo);
    }
    EXPECT_EQ(meter.DueBeforeResize(4 * kBlock), Due::kRequired);
    bool is_due = false;
    for (int i = 0; i < 4; ++i) is_due |= meter.DueBeforeRelease(kBlock) == Due::kRequired;
    EXPECT_TRUE(is_due);
  });
}

TEST(PeakMeterTest, ASlightRiseDoesNotProlongThePeak) {
  AfterAPeak([](Tables& tables, PeakMeter& meter) {
    meter.Released(kMiB / 2);
    tables.machine.resident += kSmallestPage;
    meter.Measure(Due::kRequired);
    EXPECT_EQ(tables.context.writer.header().peak.kernel[0], tables.machine.resident);
    meter.Released(kMiB / 2);
    EXPECT_EQ(meter.DueBeforeRelease(kMiB), Due::kNo);
  });
}

TEST(PeakMeterTest, ALoopThatComesBackWithAFewMorePagesMakesNoNewPeak) {
  AfterAPeak([](Tables& tables, PeakMeter& meter) {
    const auto peak_after = [&](uint64_t resident) {
      tables.machine.resident = resident;
      meter.Measure(Due::kRequired);
      return tables.context.writer.header().peak.kernel[0];
    };
    EXPECT_EQ(peak_after(50 * kMiB), 100 * kMiB);
    EXPECT_EQ(peak_after((100 * kMiB) + (64 * kKiB)), 100 * kMiB);
    EXPECT_EQ(peak_after(101 * kMiB), 101 * kMiB);
    EXPECT_EQ(peak_after((101 * kMiB) + (64 * kKiB)), (101 * kMiB) + (64 * kKiB));
  });
}

TEST(PeakMeterTest, ANewHighIsMeasuredWhenTheBudgetIsGone) {
  AfterAPeak([](Tables& tables, PeakMeter& meter) {
    meter.Released(kMiB);
    for (const Job job : {Job::kTimeline, Job::kExtraReading, Job::kAttribution})
      tables.context.governor.Charge(job, {.bytes = 1000 * kGiB}, 0);
    tables.Wait(kSecond);
    EXPECT_EQ(meter.DueBeforeRelease(16 * kMiB), Due::kNo);
    tables.machine.resident += 16 * kMiB;
    meter.Measure(meter.DueBeforeRelease(16 * kMiB));
    EXPECT_EQ(tables.context.writer.header().peak.kernel[0], 116 * kMiB);
  });
}

}  // namespace
}  // namespace whoholds::tracker
