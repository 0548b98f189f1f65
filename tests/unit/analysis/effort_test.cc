#include "analysis/tables/effort.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "analysis/diff/comparison.h"
#include "recording/effort/governor.h"
#include "report/text/summary.h"
#include "tests/unit/analysis/recording_builder.h"

namespace whoholds::analysis::fixture {
namespace {

using recording::EffortRecord;
using recording::Job;
using testing::HasSubstr;

// Adds a process whose governor, with next to no budget, was asked for each of these jobs.
void AddStarved(RunBuilder& run, const std::vector<Job>& jobs) {
  std::deque<EffortRecord> records;
  recording::Governor governor(
      {.nanoseconds = 1}, recording::Side::kLibrary,
      [&](const EffortRecord& record) { return &records.emplace_back(record); });
  for (const Job job : jobs) EXPECT_FALSE(governor.Allows(job, {.bytes = kLarge}, kLarge));
  ProcessBuilder& process = run.AddProcess();
  for (const EffortRecord& record : records) process.Add(record);
}

Report ReportOnStarved(const std::vector<Job>& jobs) {
  RunBuilder run;
  AddStarved(run, jobs);
  return Analyze(run.Recordings(), kMinFinding);
}

std::vector<Coverage> RowsOf(const Report& report, std::string_view what) {
  std::vector<Coverage> rows = report.coverage;
  std::erase_if(rows, [&](const Coverage& row) { return row.what != what; });
  return rows;
}

TEST(EffortTest, EveryJobThatAStarvedGovernorRefusedIsInCoverage) {
  std::vector<Job> jobs;
  std::ranges::transform(recording::kJobs, std::back_inserter(jobs), &recording::JobSpec::job);
  RunBuilder run;
  AddStarved(run, jobs);
  AddStarved(run, jobs);
  const Report report = Analyze(run.Recordings(), kMinFinding);
  for (const recording::JobSpec& spec : recording::kJobs) {
    const std::vector<Coverage> rows = RowsOf(report, spec.name);
    ASSERT_EQ(rows.size(), 1) << spec.name;
    EXPECT_FALSE(rows[0].observed);
    EXPECT_EQ(rows[0].why, "skipped 2 times, for up to 32 MiB, so " + std::string(spec.loss) +
                               "; a higher --snapshot-budget allows more");
  }
}

TEST(EffortTest, AJobThatWasNeverRefusedHasNoRow) {
  RunBuilder run;
  run.AddProcess().Add(EffortRecord{.job = Job::kSearch, .runs = 3});
  EXPECT_TRUE(RowsOf(Analyze(run.Recordings(), kMinFinding), JobName(Job::kSearch)).empty());
}

TEST(EffortTest, ARefusalOfAnUnknownJobIsListedToo) {
  RunBuilder run;
  run.AddProcess().Add(EffortRecord{.job = Job{1000}, .refusals = 1});
  EXPECT_EQ(RowsOf(Analyze(run.Recordings(), kMinFinding), JobName(Job{1000})).size(), 1);
}

TEST(EffortTest, TheSummaryPassesOverRoutineRefusals) {
  const std::string summary =
      report::RenderSummary(ReportOnStarved({Job::kGarbage, Job::kTimeline}), 0, "");
  EXPECT_THAT(summary, HasSubstr("garbage"));
  EXPECT_THAT(summary, testing::Not(HasSubstr("timeline")));
}

TEST(EffortTest, ADiffSaysThatOneRunSkippedMore) {
  const Report starved = ReportOnStarved({Job::kGarbage, Job::kTimeline});
  EXPECT_THAT(Compare(ReportOnStarved({}), starved).caveats,
              testing::ElementsAre(HasSubstr("paths in garbage")));
  EXPECT_THAT(Compare(starved, starved).caveats, testing::IsEmpty());
}

}  // namespace
}  // namespace whoholds::analysis::fixture
