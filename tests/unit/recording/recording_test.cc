#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <utility>

#include "analysis/analyze.h"
#include "platform/exclusive.h"
#include "platform/process.h"
#include "recording/reader.h"
#include "recording/writer.h"

namespace whoholds::recording {
namespace {

// Line 7 holds 32 MiB twice, in a process that peaked at 256 MiB.
std::string WriteRecording() {
  const std::string folder =
      testing::TempDir() + "whoholds-recording-" + std::to_string(platform::ProcessId());
  EXPECT_TRUE(platform::InitExclusive());
  platform::RunExclusive([&](const platform::Entry& /*entry*/) {
    Writer writer;
    const PeakState peak{.serial = 1, .kernel = {256 * kMiB}, .attributed = {256 * kMiB}};
    ASSERT_EQ(writer.Open(folder, "a", {.pid = 5, .ending = Ending::kExit, .peak = peak}), 0);
    writer.Append(CodeRecord{.id = CodeId{1}}, std::string("load") + '\0' + "/app/a.py");
    const PythonFrame frame{.code = CodeId{1}, .line = 7};
    writer.Append(StackRecord{.id = StackId{1}, .python_depth = 1}, BytesOf(&frame, 1));
    CopySiteRecord* site = writer.Append(CopySiteRecord{.copy_stack = StackId{1},
                                                        .destination_stack = StackId{1},
                                                        .source_stack = StackId{2},
                                                        .evidence = kEveryByte});
    site->lasting = {.bytes = 32 * kMiB, .count = 1};
    writer.Close();
  });
  std::ostringstream bytes;
  bytes << std::ifstream(std::filesystem::directory_iterator(folder)->path(), std::ios::binary)
               .rdbuf();
  std::filesystem::remove_all(folder);
  return bytes.str().substr(0, ParseRecording(bytes.str())->header.committed);
}

const std::string& Bytes() {
  static const std::string kBytes = WriteRecording();
  return kBytes;
}

std::vector<analysis::Finding> FindingsIn(const Recording& recording) {
  analysis::Report report = analysis::Analyze({&recording, 1}, 8 * kMiB);
  std::ranges::move(report.minor_findings, std::back_inserter(report.findings));
  return report.findings;
}

TEST(RecordingTest, WhatWasWrittenBecomesAFinding) {
  const Recording recording = ParseRecording(Bytes()).value();
  EXPECT_EQ(recording.damage, "");
  const auto findings = FindingsIn(recording);
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].bytes, 32 * kMiB);
  EXPECT_TRUE(findings[0].is_proven);
  EXPECT_EQ(findings[0].sites[0].file, "/app/a.py");
  EXPECT_EQ(findings[0].sites[0].line, 7);
}

TEST(RecordingTest, CutAnywhereSaysSo) {
  for (size_t size = 0; size < Bytes().size(); ++size) {
    const Recording cut = ParseRecording(Bytes().substr(0, size)).value();
    EXPECT_NE(cut.damage, "") << size;
    EXPECT_TRUE(FindingsIn(cut).empty()) << size;
  }
}

TEST(RecordingTest, DamagedAnywhereIsRefusedOrStillAnalysed) {
  for (size_t at = 0; at < Bytes().size(); ++at) {
    std::string bytes = Bytes();
    bytes[at] = static_cast<char>(~bytes[at]);
    const auto damaged = ParseRecording(bytes);
    ASSERT_EQ(damaged.ok(), at >= offsetof(Header, size)) << at;
    if (damaged.ok()) {
      EXPECT_LE(FindingsIn(*damaged).size(), 1) << at;
    }
  }
}

TEST(AnalyzeTest, BatchesAreNoFindingButRepeatedCopiesOfOneTableAre) {
  Recording recording = ParseRecording(Bytes()).value();
  recording.copy_sites[0].total_bytes = 320 * kMiB;
  recording.allocation_sites = {{.stack = StackId{2}, .total_bytes = 32 * kMiB}};
  EXPECT_EQ(FindingsIn(recording).size(), 1);
  recording.allocation_sites[0].total_bytes = 200 * kMiB;
  EXPECT_TRUE(FindingsIn(recording).empty());
}

TEST(AnalyzeTest, PassingCopyCountsOnlyIfItRaisedTheFinalPeak) {
  Recording recording = ParseRecording(Bytes()).value();
  CopySiteRecord& site = recording.copy_sites[0];
  site.at_peak = std::exchange(site.lasting, {});
  EXPECT_TRUE(FindingsIn(recording).empty());
  site.peak_serial = 1;
  EXPECT_EQ(FindingsIn(recording).size(), 1);
  recording.header.peak.without_passing_copies = 255 * kMiB;
  EXPECT_TRUE(FindingsIn(recording).empty());
}

}  // namespace
}  // namespace whoholds::recording
