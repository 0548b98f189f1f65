// How long a peak lasts while memory stays level.

#include "tracker/peak/peak_meter.h"

#include <vector>

#include "tests/unit/tracker/tracker_fixture.h"

namespace whoholds::tracker {
namespace {

// Whether a reading that is no new peak, after this much was released, moves the peak's time.
bool PeakGoesOn(Tables& tables, uint64_t released) {
  PeakMeter meter(tables.context, tables.blocks, tables.files);
  recording::PeakState& peak = tables.context.writer.header().peak;
  peak = {};
  meter.Measure();
  // The first readings touch pages of their own.
  for (uint64_t serial = 0; serial != peak.serial;) {
    serial = peak.serial;
    meter.Released(released);
    peak.time = 0;
    meter.Measure();
  }
  return peak.time != 0;
}

TEST(PeakMeterTest, APeakLastsUntilMuchIsReleased) {
  WithTables([](Tables& tables) {
    EXPECT_TRUE(PeakGoesOn(tables, 64 * kKiB));
    EXPECT_FALSE(PeakGoesOn(tables, 4 * kMiB));
  });
}

TEST(PeakMeterTest, TheReleaseThatEndsAPeakIsMeasured) {
  WithTables([](Tables& tables) {
    PeakMeter meter(tables.context, tables.blocks, tables.files);
    meter.Measure();
    EXPECT_TRUE(meter.DueBeforeRelease(kMiB));
  });
}

TEST(PeakMeterTest, ANewHighIsMeasuredAfterALongCalm) {
  WithTables([](Tables& tables) {
    tables.context.options.min_finding = 8 * kMiB;
    PeakMeter meter(tables.context, tables.blocks, tables.files);
    meter.Measure();
    meter.Released(kMiB);
    for (int i = 0; i < 1000; ++i) meter.DueBeforeRelease(kMiB);
    const std::vector<char> high(platform::HighWaterHint() + (16 * kMiB), 1);
    bool is_due = false;
    for (int i = 0; i < 4; ++i) is_due |= meter.DueBeforeRelease(high[i] * kMiB);
    EXPECT_TRUE(is_due);
  });
}

}  // namespace
}  // namespace whoholds::tracker
