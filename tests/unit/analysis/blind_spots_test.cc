#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "analysis/analyze.h"
#include "recording/effort/governor.h"
#include "tests/unit/analysis/recording_builder.h"

namespace whoholds::analysis::fixture {
namespace {

// The blind spots of one process with that much private memory, after `change`.
template <typename Change>
std::vector<BlindSpot> SpotsAfter(Change change, uint64_t bytes = kLarge) {
  RunBuilder run;
  run.AddProcess();
  const auto built = run.Recordings();
  std::vector<recording::Recording> recordings(built.begin(), built.end());
  recordings[0].header.peak = {.serial = 1, .kernel = {bytes}};
  change(recordings[0]);
  return Analyze(recordings, kMinFinding).blind_spots;
}

std::vector<BlindSpot> SpotsAfterRefusal(recording::Job job, recording::PauseBudget budget) {
  recording::EffortRecord kept;
  recording::Governor governor(
      budget, recording::Side::kLibrary,
      [&](const recording::EffortRecord& fresh) { return &(kept = fresh); });
  EXPECT_FALSE(governor.Allows(job, {.bytes = uint64_t{1} << 50}));
  return SpotsAfter([&](recording::Recording& image) {
    image.others[kept.kType].emplace_back(
        std::string(reinterpret_cast<const char*>(&kept), sizeof kept), "");
  });
}

TEST(BlindSpotsTest, WhatTheDefaultBudgetSkipsIsNoBlindSpot) {
  for (const recording::JobSpec& spec : recording::kJobs)
    EXPECT_THAT(SpotsAfterRefusal(spec.job, {}), testing::IsEmpty()) << spec.name;
}

TEST(BlindSpotsTest, ASmallerBudgetBlindsByAnyRefusalThatIsNotRoutine) {
  for (const recording::JobSpec& spec : recording::kJobs) {
    EXPECT_EQ(SpotsAfterRefusal(spec.job, {.nanoseconds = 1'000'000}).size(),
              spec.refusal == recording::Refusal::kNotable)
        << spec.name;
  }
}

TEST(BlindSpotsTest, AGapOfAnUnknownKindCouldHideAllThatTheProcessHeld) {
  const auto add_gap = [](recording::Recording& image) { image.notes["new"] = {false, "why"}; };
  const std::vector<BlindSpot> spots = SpotsAfter(add_gap);
  ASSERT_EQ(spots.size(), 1);
  EXPECT_EQ(spots[0].hides, Hidden::kEverything);
  EXPECT_EQ(spots[0].bytes, kLarge);
  EXPECT_THAT(SpotsAfter(add_gap, kMinFinding - 1), testing::IsEmpty());
}

TEST(BlindSpotsTest, WithoutALauncherAStoppedRecordingCouldHideAnyAmount) {
  const std::vector<BlindSpot> spots = SpotsAfter(
      [](recording::Recording& image) { image.header.stop_cause = recording::StopCause::kStuck; },
      kMiB);
  ASSERT_EQ(spots.size(), 1);
  EXPECT_EQ(spots[0].bytes, std::nullopt);
}

}  // namespace
}  // namespace whoholds::analysis::fixture
