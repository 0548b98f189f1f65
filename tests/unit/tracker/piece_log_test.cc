// Which of a GPU's blocks the recording keeps, on a scripted clock.

#include "tracker/device/piece_log.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/unit/tracker/tracker_fixture.h"

namespace whoholds::tracker {
namespace {

struct Pieces {
  explicit Pieces(Tables& tables) : tables(tables), log(tables.context) {}

  uint32_t Add(uint64_t size) { return log.Add({.size = size, .born = tables.Wait(1)}); }
  void End(uint32_t slot) {
    tables.Wait(1);
    log.End(slot);
  }
  // More than are recent.
  void Churn(uint64_t size) {
    for (size_t i = 0; i < 2 * PieceLog::kMostRecent; ++i) End(Add(size));
  }
  size_t CountOf(uint64_t size) const {
    const recording::Recording all = ReadBack(tables.context.writer);
    return std::ranges::count_if(all.All<recording::PieceRecord>(),
                                 [&](const auto& each) { return each.record.size == size; });
  }

  Tables& tables;
  PieceLog log;
};

TEST(PieceLogTest, ALongRunKeepsOnlyTheLiveAndTheRecent) {
  WithTables([](Tables& tables) {
    Pieces pieces(tables);
    pieces.Add(1);
    pieces.Churn(2);
    const uint64_t length = tables.context.writer.header().committed;
    pieces.Churn(3);
    EXPECT_EQ(tables.context.writer.header().committed, length);
    EXPECT_EQ(pieces.CountOf(1), 1);
    EXPECT_EQ(pieces.CountOf(2), 0);
    EXPECT_EQ(pieces.CountOf(3), PieceLog::kMostRecent);
  });
}

TEST(PieceLogTest, WhatWasThereAtARefusalOutlastsThePeakThatItWasAlsoAt) {
  WithTables([](Tables& tables) {
    Pieces pieces(tables);
    recording::DeviceInstant peak;
    recording::DeviceInstant refusal;
    const uint32_t at_both = pieces.Add(1);
    pieces.log.KeepForRefusal(refusal);
    const uint32_t at_peak = pieces.Add(2);
    pieces.log.KeepForPeak(peak);
    pieces.End(at_both);
    pieces.End(at_peak);
    pieces.Churn(3);
    EXPECT_EQ(pieces.CountOf(1) + pieces.CountOf(2), 2);
    pieces.log.KeepForPeak(peak);
    EXPECT_GT(peak.pieces_since, refusal.pieces_until);
    EXPECT_EQ(pieces.CountOf(1), 1);
    EXPECT_EQ(pieces.CountOf(2), 0);
  });
}

}  // namespace
}  // namespace whoholds::tracker
