#include "cli/output/conclusion.h"

#include <cstdint>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/analyze.h"
#include "analysis/run/cells.h"
#include "analysis/run/native_names.h"
#include "analysis/run/paths.h"
#include "analysis/run/run.h"
#include "analysis/suppressions.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/monitor/device_monitor.h"
#include "cli/output/destination.h"
#include "cli/output/gate.h"
#include "cli/output/kept_lines.h"
#include "cli/output/output_folder.h"
#include "cli/verbs/verbs.h"
#include "report/json/json.h"
#include "report/text/effort_text.h"
#include "report/text/markdown.h"
#include "report/text/summary.h"
#include "report/web/html.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostSuppressionBytes = size_t{4} << 20;

}  // namespace

analysis::Report BuildReport(analysis::Run& recorded, const Evidence& evidence,
                             const RunRecord& run) {
  analysis::Report report = analysis::Analyze(recorded, run.min_finding);
  if (!run.command.empty()) report.command = run.command;
  report.exit = run.exit;
  std::set<fs::path> folders;
  for (const recording::Recording& each : evidence.recordings)
    folders.insert(each.path.parent_path());
  for (const fs::path& folder : folders) AddPolledDevices(folder, report);

  // These come first, since the summary has room for only a few.
  std::vector<analysis::Coverage> gaps = evidence.gaps;
  if (!run.obstacle.empty()) {
    gaps.push_back({"the program", false, run.obstacle});
  } else if (recorded.images().empty() && gaps.empty()) {
    gaps.push_back({"the program", false,
                    "it left no recording: it ended before the library started, a limit or a full "
                    "disk left no room, or the folder was emptied; try whoholds doctor"});
  }
  report.coverage.insert(report.coverage.begin(), gaps.begin(), gaps.end());
  // Each stands for a whole program or recording, of which nothing is known.
  std::vector<analysis::BlindSpot> spots;
  spots.reserve(gaps.size());
  for (const analysis::Coverage& gap : gaps) spots.push_back({.why = gap.what + ": " + gap.why});
  report.blind_spots.insert(report.blind_spots.begin(), spots.begin(), spots.end());
  return report;
}

void Prepare(recording::Recording& image) {
  analysis::NameCells(image);
  analysis::TidyWindowsPaths(image);
  analysis::NameNativeHolders(image);
}

absl::Status Gather(const fs::path& folder, Evidence& evidence) {
  const absl::StatusOr<std::vector<fs::path>> paths = ListRecordings(folder);
  if (!paths.ok()) return paths.status();
  for (const fs::path& path : *paths) {
    absl::StatusOr<recording::Recording> recording = recording::ReadRecording(path);
    if (recording.ok()) {
      Prepare(*recording);
      evidence.recordings.push_back(*std::move(recording));
    } else {
      evidence.gaps.push_back({"recording", false, std::string(recording.status().message())});
    }
  }
  ReadKeptLines(folder, evidence.recordings, evidence.lines);
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadSuppressions(const fs::path& path) {
  absl::StatusOr<std::string> text = ReadFile(path, kMostSuppressionBytes);
  if (!text.ok()) return text;
  const absl::Status status =
      text->size() == kMostSuppressionBytes
          ? absl::InvalidArgumentError("it is too large to be a list of rules")
          : analysis::ParseSuppressions(*text).status();
  if (status.ok()) return text;
  return absl::InvalidArgumentError(
      absl::StrCat("suppressions file ", path.string(), ": ", status.message()));
}

void ApplyChoices(analysis::Run& recorded, const Evidence& evidence, const RunRecord& run) {
  if (run.minor) recorded.CountMinorFindings();
  recorded.ChooseUserCode(run.my_code);
  recorded.sources().Restore(evidence.lines);
  recorded.sources().Restore(run.scripts);
  if (run.no_source) recorded.OmitSource();
}

int Conclude(const Evidence& evidence, const RunRecord& run, const recording::Options& options,
             bool as_markdown) {
  const auto rules = analysis::ParseSuppressions(run.suppressions);
  if (!rules.ok()) return Fail(rules.status());
  analysis::Run recorded(evidence.recordings);
  ApplyChoices(recorded, evidence, run);
  for (const std::string& entry : recorded.UnmatchedUserCode())
    LogWarning("--my-code names " + entry + ", but no recorded line of Python is in it");
  if (options.no_source) recorded.OmitSource();
  analysis::Report report = BuildReport(recorded, evidence, run);
  for (const std::string& rule : analysis::UnmatchedRules(*rules, report))
    LogWarning("the suppression '" + rule + "' matches no finding");
  const uint64_t suppressed = analysis::Suppress(*rules, report.findings);
  analysis::Suppress(*rules, report.minor_findings);

  for (const std::string& line : report::DescribeEffort(report)) LogDetail(line);

  const fs::path folder = options.output;
  const fs::path page = folder / kHtmlReportName;
  nlohmann::ordered_json json = report::JsonOf(report, suppressed);
  absl::Status written = ReplaceFile(folder / kJsonReportName, report::RenderJson(json));
  if (written.ok()) {
    const analysis::Views views = analysis::BuildViews(recorded, report);
    written = ReplaceFile(page, report::RenderHtml(report, suppressed, views, std::move(json)));
  }
  if (written.ok()) {
    written = WriteKeptLines(folder, recorded.with_source() ? recorded.sources().LinesToKeep()
                                                            : analysis::QuotedLines());
  }

  // On a full disk the summary is all that the user gets, so it is printed regardless.
  if (as_markdown) {
    written.Update(
        WriteDestination(std::string(kStandardOutput), report::RenderMarkdown(report, suppressed)));
  } else if (!options.quiet) {
    std::fputs(report::RenderSummary(report, suppressed, written.ok() ? page.string() : "").c_str(),
               stderr);
  }
  return written.ok() ? ApplyGates(report, options, as_markdown) : Fail(written);
}

}  // namespace whoholds::cli
