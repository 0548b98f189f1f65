#include <gtest/gtest.h>

#include "analysis/worth/weigh.h"
#include "tests/unit/analysis/recording_builder.h"

namespace whoholds::analysis::fixture {
namespace {

// One process, with a reading at each second.
class WorthTest : public ::testing::Test {
 protected:
  void SetLevels(const std::vector<uint64_t>& resident, const std::vector<uint64_t>& live = {}) {
    RunBuilder builder;
    ProcessBuilder& process = builder.AddProcess();
    recording::HighsRecord highs{.count = resident.size()};
    for (uint32_t i = 0; i < resident.size(); ++i) {
      highs.samples[i] = {ProgramTime(i * kSecond), resident[i] * kMiB,
                          (live.empty() ? resident : live)[i] * kMiB, process.Line(10 + i)};
    }
    process.header.peak.kernel = {std::ranges::max(resident) * kMiB};
    process.Add(highs);
    recordings_ = builder.Recordings();
  }

  Finding Held(uint64_t mebibytes, uint64_t from, uint64_t until) const {
    const HeldSpan span{recordings_.data(),
                        {MachineTime(from * kSecond), MachineTime(until * kSecond)},
                        mebibytes * kMiB};
    return {.level = Level::kConfirmed, .bytes = span.bytes, .burden = {.spans = {span}}};
  }

  Report Weighed(std::vector<Finding> findings) const {
    analysis::Run run(recordings_);
    Report report;
    Weigh(run, std::move(findings), kMinFinding, report);
    return report;
  }

  std::vector<Recording> recordings_;
};

TEST_F(WorthTest, AFixSavesDownToTheNextPeak) {
  SetLevels({100, 500, 100, 350});
  const Finding finding = Weighed({Held(300, 1, 1)}).findings.at(0);
  EXPECT_EQ(finding.level, Level::kConfirmed);
  EXPECT_EQ(finding.saving.bytes, 150 * kMiB);
  EXPECT_EQ(finding.saving.peak_before, 500 * kMiB);
  EXPECT_EQ(finding.saving.next_peak.value_or(Site{}).line, 13);
}

TEST_F(WorthTest, WhatSavesLittleIsSuspectedAndWhatSavesNothingIsMinor) {
  SetLevels({100, 500, 100, 420});
  EXPECT_EQ(Weighed({Held(300, 1, 1)}).findings.at(0).level, Level::kSuspected);
  const Report report = Weighed({Held(300, 3, 3)});
  EXPECT_TRUE(report.findings.empty());
  EXPECT_TRUE(report.minor_findings.at(0).is_proven);
}

TEST_F(WorthTest, WhatIsHeldForLongMattersWithoutSaving) {
  SetLevels({500, 200, 200, 200});
  Finding finding = Held(100, 1, 3);
  finding.burden.share_of_run = policy::kMuchOfRun;
  EXPECT_EQ(Weighed({finding}).findings.at(0).level, Level::kConfirmed);
  finding.bytes = 20 * kMiB;
  EXPECT_TRUE(Weighed({finding}).findings.empty());
}

TEST_F(WorthTest, SavingsAreCountedInTurnAndTheBestComesFirst) {
  SetLevels({100, 500, 100, 500, 300});
  const Report report = Weighed({Held(300, 1, 1), Held(400, 3, 3)});
  ASSERT_EQ(report.findings.size(), 2);
  EXPECT_EQ(report.findings[0].saving.bytes + report.findings[1].saving.bytes, 200 * kMiB);
  SetLevels({400, 500});
  Finding large = Held(300, 0, 0);
  large.burden.counts_regardless = true;
  EXPECT_EQ(Weighed({large, Held(150, 0, 1)}).findings.at(0).bytes, 150 * kMiB);
}

TEST_F(WorthTest, WhatTheAllocatorKeepsAfterwardsIsSavedToo) {
  SetLevels({100, 500, 500}, {100, 500, 200});
  EXPECT_EQ(Weighed({Held(300, 1, 1)}).findings.at(0).saving.bytes, 300 * kMiB);
}

TEST_F(WorthTest, ReadingsWhileItsBlocksGoOneByOneChangeNothing) {
  SetLevels({100, 500, 500, 500, 500}, {100, 500, 400, 300, 200});
  EXPECT_EQ(Weighed({Held(300, 1, 3)}).findings.at(0).saving.bytes, 300 * kMiB);
}

TEST_F(WorthTest, AConfirmedCopyStandsForASuspicionOfItsOriginal) {
  SetLevels({100, 500});
  Finding copy = Held(200, 1, 1);
  Finding kept = Held(200, 1, 1);
  kept.kind = Kind::kRetained;
  kept.level = Level::kSuspected;
  copy.burden.originals = kept.burden.stacks = {{recordings_.data(), StackId{1}}};
  const Report report = Weighed({copy, kept});
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_EQ(report.findings[0].kind, Kind::kSecondCopy);
}

TEST_F(WorthTest, ACopyOfGarbageIsNoSecondFinding) {
  SetLevels({100, 500});
  Finding copy = Held(200, 1, 1);
  Finding cycle = Held(200, 1, 1);
  cycle.kind = Kind::kCycle;
  EXPECT_EQ(Weighed({copy, cycle}).findings.size(), 2);
  copy.burden.originals = cycle.burden.stacks = {{recordings_.data(), StackId{1}}};
  const Report report = Weighed({copy, cycle});
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_EQ(report.findings[0].kind, Kind::kCycle);
}

}  // namespace
}  // namespace whoholds::analysis::fixture
