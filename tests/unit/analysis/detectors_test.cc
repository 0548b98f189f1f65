#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "analysis/detect.h"
#include "analysis/detectors/growth/owners.h"
#include "analysis/merge.h"
#include "analysis/tables/scopes.h"
#include "recording/format/api_format.h"
#include "recording/format/job_format.h"
#include "report/finding_words.h"
#include "tests/unit/analysis/detector_examples.h"

namespace whoholds::analysis::fixture {
namespace {

std::vector<Example> AllExamples() {
  std::vector<Example> all;
  for (const auto& some : {CopyExamples(), HolderExamples(), GrowthExamples(), DeviceExamples()})
    all.insert(all.end(), some.begin(), some.end());
  return all;
}

std::vector<Recording> RecordingsOf(const Example& example, bool faulty) {
  RunBuilder run;
  example.build(run, faulty);
  return run.Recordings();
}

std::string DetailsOf(const std::vector<Finding>& findings) {
  std::string details;
  for (const Finding& finding : findings) details += report::WordsOf(finding).detail + ";";
  return details;
}

TEST(DetectorsTest, EachFaultGivesItsFindingAndNoOther) {
  for (const Example& example : AllExamples()) {
    SCOPED_TRACE(example.name);
    const auto findings = Detected(RecordingsOf(example, true));
    EXPECT_EQ(findings.size(), 1) << DetailsOf(findings);
    if (findings.empty()) continue;
    EXPECT_EQ(findings[0].cause, example.cause);
    EXPECT_EQ(findings[0].level, example.level);
    EXPECT_EQ(findings[0].bytes, example.bytes);
    EXPECT_FALSE(findings[0].sites.empty());
    const Words words = report::WordsOf(findings[0]);
    EXPECT_FALSE(words.detail.empty() || words.evidence.empty() || words.advice.empty());
  }
}

TEST(DetectorsTest, TheNearestCleanRunGivesNone) {
  for (const Example& example : AllExamples())
    EXPECT_EQ(DetailsOf(Detected(RecordingsOf(example, false))), "") << example.name;
}

TEST(DetectorsTest, EveryCauseOfEveryRowHasAnExampleThatTheRowFinds) {
  const std::vector<Example> examples = AllExamples();
  for (const Detector& detector : Detectors()) {
    for (const Cause cause : detector.causes) {
      SCOPED_TRACE(std::string(detector.name) + ", cause " +
                   std::to_string(static_cast<int>(cause)));
      const auto example = std::ranges::find(examples, cause, &Example::cause);
      ASSERT_TRUE(example != examples.end());
      const std::vector<Recording> recordings = RecordingsOf(*example, true);
      analysis::Run run(recordings);
      const Trees trees(run);
      Inquiry inquiry{
          .run = run, .trees = trees, .images = run.images(), .min_finding = kMinFinding};
      const std::vector<Finding> findings = DetectWith(detector.find, inquiry);
      ASSERT_EQ(findings.size(), 1);
      EXPECT_EQ(findings[0].kind, detector.kind);
    }
  }
}

TEST(DetectorsTest, TheQuickAnswerHasTheSameFindings) {
  for (const Example& example : AllExamples()) {
    const std::vector<Recording> recordings = RecordingsOf(example, true);
    analysis::Run run(recordings);
    EXPECT_EQ(DetailsOf(AnalyzeFindings(run, kMinFinding).findings),
              DetailsOf(Analyze(run, kMinFinding).findings))
        << example.name;
  }
}

TEST(DetectorsTest, ARetainedBlockThatEndsInACycleIsReportedOnce) {
  RunBuilder run;
  ProcessBuilder& process = run.AddProcess();
  const StackId stack = process.Line(7);
  process.collected = {{.stack = stack, .bytes = kLarge, .count = 1, .collections = 1}};
  EXPECT_EQ(DetailsOf(run.Findings()), "1 block;");
  SnapshotBuilder heap = process.Snapshot();
  heap.Block(heap.Path({Local("trace", "traceback"), {".tb_frame", "frame", EdgeKind::kFrame}}),
             stack);
  EXPECT_EQ(DetailsOf(run.Findings()), "1 block, held by a traceback;");
}

TEST(DetectorsTest, OnlyAFaultOfTheirSizeExplainsFreedPages) {
  RunBuilder run;
  ProcessBuilder& process = run.AddProcess();
  const StackId stack = process.Line(7);
  AddFreedPages(process, stack, Detail::kGlibc, 10 * kLarge);
  process.collected = {{.stack = stack, .bytes = kLarge, .count = 1, .collections = 1}};
  EXPECT_EQ(run.Findings().size(), 2);
  process.collected[0].bytes = 10 * kLarge;
  EXPECT_EQ(DetailsOf(run.Findings()), "1 block;");
}

TEST(DetectorsTest, ABacklogExplainsThePagesThatItLeaves) {
  for (const bool is_a_finding : {false, true}) {
    RunBuilder run;
    ProcessBuilder& process = run.AddProcess();
    AddBacklog(process, {is_a_finding ? "global jobs" : "thread 'reader' main() local jobs"},
               10 * kLarge);
    recording::ShareCourseRecord freed{.sort = Sort::kFreed, .detail = Detail::kGlibc};
    std::fill(freed.kibibytes.begin() + 1, freed.kibibytes.end(), 10 * kLarge / kKiB);
    process.Add(freed);
    const std::vector<Finding> findings = run.Findings();
    ASSERT_EQ(findings.size(), 1) << DetailsOf(findings);
    EXPECT_EQ(findings[0].cause, is_a_finding ? Cause::kGrowingContainer : Cause::kFreedInHeap);
  }
}

TEST(DetectorsTest, GrowthCountsOnlyTheObjectsThatWereAdded) {
  RunBuilder builder;
  ProcessBuilder& process = builder.AddProcess();
  for (const uint64_t quarters : {1, 4}) {
    process.Add(recording::CountedGroupRecord{{.time = MachineTime(kEnd / 4 * quarters),
                                               .objects = 1000 * quarters,
                                               .bytes = kLarge * quarters}},
                "global log -> list");
  }
  const std::vector<Recording> recordings = builder.Recordings();
  analysis::Run run(recordings);
  const std::vector<Owner> owners =
      OwnersOfObjects(run, recordings[0], {ProgramTime(kEnd / 2), ProgramTime(kEnd)}, 3 * kLarge);
  ASSERT_EQ(owners.size(), 1);
  EXPECT_EQ(owners[0].bytes, 3 * kLarge);
  EXPECT_EQ(owners[0].count, 3000);
}

TEST(DetectorsTest, FreedPagesInManyThreadsArenasHaveTheirOwnCure) {
  for (const uint32_t arenas : {0, 8}) {
    RunBuilder run;
    ProcessBuilder& process = run.AddProcess();
    process.Add(recording::TalliesRecord{.at_peak = {.serial = 1, .thread_arenas = arenas}});
    AddFreedPages(process, process.Line(7), Detail::kGlibc, 10 * kLarge);
    const std::vector<Finding> findings = run.Findings();
    ASSERT_EQ(findings.size(), 1);
    EXPECT_EQ(absl::StrContains(report::WordsOf(findings[0]).advice, "MALLOC_ARENA_MAX=1"),
              arenas > 0);
  }
}

TEST(DetectorsTest, ACutSnapshotProvesNothingAboutAMappingsOwners) {
  for (const bool is_mapping : {false, true}) {
    RunBuilder run;
    ProcessBuilder& process = run.AddProcess();
    SnapshotBuilder heap = process.Snapshot();
    const uint32_t owner =
        heap.Path({Local("trace", "traceback"), {".tb_frame", "frame", EdgeKind::kFrame}});
    heap.Block(owner, process.Line(7)).fate = is_mapping ? recording::kMapping : 0;
    EXPECT_EQ(run.Findings().size(), 1);
    process.snapshots.back().record.cut_short = 1;
    EXPECT_EQ(run.Findings().size(), is_mapping ? 0 : 1);
  }
}

TEST(DetectorsTest, AScopeNarrowsGrowthAndLoadsToo) {
  RunBuilder run;
  for (int i = 0; i < 2; ++i) {
    ProcessBuilder& process = run.AddProcess();
    const StackId load = process.Line(3);
    AddLoad(process, load, true);
    process.Add(recording::StackScopesRecord{load}, "load");
    if (i == 0) AddPile(process, {Local("log", "list")});
  }
  EXPECT_EQ(run.Findings().size(), 2);
  for (const auto& [scope, details] :
       {std::pair("load", "loaded privately by 2 processes, in 'load';"), std::pair("other", "")}) {
    std::vector<Recording> recordings = run.Recordings();
    KeepOnlyScope(recordings, scope);
    EXPECT_EQ(DetailsOf(Detected(recordings)), details);
  }
}

TEST(DetectorsTest, RanksShareAFindingOnlyIfTheCauseIsTheSame) {
  RunBuilder run;
  for (const uint32_t rank : {0, 1, 2}) {
    ProcessBuilder& process = run.AddProcess();
    process.Add(recording::RankRecord{{.source = 1, .number = rank}});
    AddCopy(process).relation = rank == 2 ? recording::kGathered : 0;
  }
  const std::vector<Finding> findings = run.Findings();
  ASSERT_EQ(DetailsOf(findings),
            "1 buffer, only in ranks 0-1;1 buffer, gathered row by row, only in rank 2;");
  EXPECT_EQ(findings[0].bytes, 2 * kLarge);
  EXPECT_EQ(findings[0].count, 2);
}

TEST(DetectorsTest, TwoCausesOnOneLineAreTwoFaults) {
  EXPECT_FALSE(IsSameFault({.cause = Cause::kGrowingContainer}, {.cause = Cause::kGrowingBuffer}));
}

TEST(DetectorsTest, NoNameOfAVariableChangesAVerdict) {
  for (const std::string name :
       {"table", "cache", "memo", "memory", "_my_hooks", "grad", "_buffers"}) {
    SCOPED_TRACE(name);
    RunBuilder keys;
    ProcessBuilder& process = keys.AddProcess();
    SnapshotBuilder heap = process.Snapshot();
    const uint32_t table = heap.Path({Local(name, "Agent"), {"." + name, "OrderedDict"}});
    heap.Block(heap.Path({{"a key", "State", EdgeKind::kKey}}, table), process.Line(7));
    const std::vector<Finding> findings = keys.Findings();
    ASSERT_EQ(DetailsOf(findings), "1 block, held as a cache key;");
    EXPECT_EQ(findings[0].level, Level::kSuspected);

    RunBuilder pile;
    AddPile(pile.AddProcess(), {Local(name, "Agent"), {"." + name, "list"}});
    EXPECT_EQ(DetailsOf(pile.Findings()), "16 blocks (bytes), still growing;");
  }
}

TEST(DetectorsTest, AModelThatIsBeingBuiltIsNoPile) {
  RunBuilder run;
  AddPile(run.AddProcess(), {Local("model", "Net"), {"._parameters", "dict"}});
  EXPECT_EQ(DetailsOf(run.Findings()), "");
}

TEST(DetectorsTest, NoNameOfAUsersFunctionMakesAWorkspace) {
  RunBuilder run;
  ProcessBuilder& process = run.AddProcess();
  process.Add(recording::GraphSiteRecord{
      .stack = process.Line(7),
      .pinning_output = process.Line(8, {{"getNewWorkspace", "/app/util.py"}}),
      .pinned = {kLarge, 1}});
  EXPECT_EQ(run.Findings().size(), 1);
}

TEST(DetectorsTest, NoTextOfALineChangesAVerdict) {
  const std::string script =
      std::filesystem::absolute(::testing::TempDir() + "whoholds_detectors_test.py")
          .generic_string();
  for (const std::string text : {"table = pickle.load(file)", "table = make()", ""}) {
    std::ofstream(script) << text << "\n";
    if (text.empty()) std::filesystem::remove(script);
    for (const bool was_read : {false, true}) {
      RunBuilder run;
      for (int i = 0; i < 2; ++i) {
        ProcessBuilder& process = run.AddProcess();
        process.script = script;
        AddLoad(process, process.Line(1), false);
        process.Add(recording::PrivacyRecord{.program_started = UINT64_MAX});
        process.Add(
            recording::FileStampRecord{.code = recording::CodeId{1}, .stamp = StampOf(script)});
        if (was_read)
          process.allocation_sites = {
              {.stack = process.Line(1, {{"read", "/usr/lib/python3.12/gzip.py"}})}};
      }
      const std::vector<Finding> findings = run.Findings();
      ASSERT_EQ(findings.size(), was_read ? 1 : 0) << text;
      for (const Finding& finding : findings) EXPECT_EQ(finding.sites[0].source, text);
    }
  }
}

TEST(DetectorsTest, TheAskerIsNotSaidToHaveBeenKilled) {
  RunBuilder builder;
  builder.AddProcess().header.ending = Ending::kUnknown;
  const std::vector<Recording> recordings = builder.Recordings();
  analysis::Run run(recordings);
  const auto endings = [&] {
    return std::ranges::count(AnalyzeFindings(run, kMinFinding).coverage, "ending",
                              &Coverage::what);
  };
  EXPECT_EQ(endings(), 1);
  run.SetAsker(recordings[0]);
  EXPECT_EQ(endings(), 0);
}

}  // namespace
}  // namespace whoholds::analysis::fixture
