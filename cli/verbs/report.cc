// whoholds report: writes the reports again from the recordings of one or more runs.

#include <algorithm>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/match.h"
#include "analysis/tables/coverage.h"
#include "cli/arguments.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/output/conclusion.h"
#include "cli/output/output_folder.h"
#include "cli/output/progress_lines.h"
#include "cli/output/run_record.h"
#include "cli/system.h"
#include "cli/verbs/verbs.h"
#include "report/json/saved_report.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

Syntax ReportSyntax() {
  Syntax syntax = {.verb = "report",
                   .operands = "DIR...",
                   .purpose = "Writes the reports again from recordings. Several folders merge.",
                   .options = {}};
  for (recording::OptionSpec spec : recording::OptionTable()) {
    // These took effect while the program ran.
    const bool is_for_reports = spec.name == "output" || spec.name == "min-finding" ||
                                spec.name == "minor" || spec.name == "no-source";
    if (spec.name == "live" || spec.name == "warn" || (spec.recorded && !is_for_reports)) continue;
    if (spec.name == "output") {
      // The variable says where new recordings go, which need not be the folder asked about.
      spec.variable = "";
      spec.help = "The folder for the reports";
      spec.fallback = "the first DIR";
    }
    if (spec.name == "force") spec.help = "Replace reports that are not of these recordings";
    if (spec.name == "fail-over") spec.help = "Exit 23 if confirmed findings add up to more";
    if (spec.name == "fail-peak") spec.help = "Exit 23 if the peak in RAM is higher";
    if (spec.name == "fail-gpu-peak") spec.help = "Exit 23 if the peak of a GPU is higher";
    if (spec.name == "min-finding" || spec.name == "suppressions" || spec.name == "my-code")
      spec.fallback = "as in the run";
    syntax.options.push_back(spec);
  }
  syntax.options.push_back({"format", 0, "", "FORMAT", "text",
                            "Of the summary: text, or markdown on standard output", false, nullptr,
                            nullptr});
  return syntax;
}

bool IsAmong(const fs::path& folder, const std::vector<fs::path>& folders) {
  return std::ranges::any_of(folders, [&](const fs::path& other) {
    std::error_code ignored;
    return fs::equivalent(folder, other, ignored);
  });
}

bool IsOfProcess(const recording::Recording& file) { return file.header.pid != 0; }

bool IsUnreadable(const recording::Recording& file) {
  return !IsOfProcess(file) && file.path.extension() == recording::kRecordingSuffix;
}

absl::Status ReadFolder(const fs::path& folder, Evidence& evidence, std::optional<RunRecord>& run) {
  const size_t recordings_before = evidence.recordings.size();
  const size_t gaps_before = evidence.gaps.size();
  if (absl::Status status = Gather(folder, evidence); !status.ok()) return status;
  const absl::StatusOr<RunRecord> record = ReadRunRecord(folder);

  const auto files = std::span(evidence.recordings).subspan(recordings_before);
  if (std::ranges::none_of(files, IsOfProcess)) {
    if (evidence.gaps.size() > gaps_before) return absl::DataLossError(evidence.gaps.back().why);
    if (const auto lost = std::ranges::find_if(files, IsUnreadable); lost != files.end())
      return absl::DataLossError(analysis::DescribeDamage(*lost));
    // A program that could not be watched leaves only the record that says why.
    if (!record.ok() || record->obstacle.empty()) {
      return absl::NotFoundError(folder.string() + " holds no recording (*.whoholds)");
    }
  }
  if (record.ok()) {
    MergeRunRecord(*record, run);
    if (!record->exit.code && !record->exit.signal && !record->attached) {
      evidence.gaps.push_back({"the end of the run", false,
                               IsInProgress(folder)
                                   ? "it is still in progress, and this is how it stands"
                                   : "whoholds run was killed, or still runs on another host"});
    }
  } else if (!absl::IsNotFound(record.status())) {
    evidence.gaps.push_back(
        {"the run's ending and options", false, std::string(record.status().message())});
    evidence.options_are_lost = true;
  } else {
    // No launcher has said how the program ended, so only its own recording can.
    const auto program = std::ranges::min_element(files, {}, [](const recording::Recording& each) {
      return std::pair(!IsOfProcess(each), each.header.started);
    });
    if (program->header.ending == recording::Ending::kUnknown)
      evidence.gaps.push_back(
          {"the end of the run", false, "the program was killed, or still runs"});
  }
  return absl::OkStatus();
}

absl::Status RefuseToOverwrite(const fs::path& output, const std::vector<fs::path>& folders) {
  const std::string way_out = ": choose another folder with -o, or add --force";
  const absl::StatusOr<std::vector<fs::path>> recordings = ListRecordings(output);
  if (recordings.ok() && !recordings->empty() && !IsAmong(output, folders)) {
    return absl::AlreadyExistsError(output.string() + " holds another run" + way_out);
  }
  for (const std::string_view name : {kJsonReportName, kHtmlReportName}) {
    const std::string start = ReadFile(output / name, 256).value_or("");
    if (!start.empty() && !absl::StrContains(start, "\"whoholds ")) {
      return absl::AlreadyExistsError((output / name).string() + " is not from whoholds" + way_out);
    }
  }
  return absl::OkStatus();
}

// The report from before a recording became unreadable may be all that is left of its process.
absl::Status RefuseToLoseProcesses(const fs::path& output, const Evidence& evidence) {
  const auto lost = std::ranges::find_if(evidence.recordings, IsUnreadable);
  const auto gap = std::ranges::find(evidence.gaps, "recording", &analysis::Coverage::what);
  if (lost == evidence.recordings.end() && gap == evidence.gaps.end()) return absl::OkStatus();
  const auto saved = report::ParseSavedReport(ReadFile(output / kJsonReportName).value_or(""));
  if (!saved.ok() ||
      std::ssize(saved->processes) <= std::ranges::count_if(evidence.recordings, IsOfProcess)) {
    return absl::OkStatus();
  }
  return absl::DataLossError(
      (gap != evidence.gaps.end() ? gap->why : analysis::DescribeDamage(*lost)) +
      "; report.json has more, so write elsewhere with -o, or add --force");
}

}  // namespace

int ReportVerb(const std::vector<std::string>& words) {
  const absl::StatusOr<Arguments> arguments = ParseArguments(ReportSyntax(), words);
  if (!arguments.ok()) return Fail(arguments.status());
  if (arguments->printed_help) return 0;
  if (arguments->operands.empty()) {
    LogError("no folder was given; write: whoholds report [OPTIONS] DIR...");
    return kExitFailure;
  }
  const auto given = arguments->values.find("format");
  const std::string format = given != arguments->values.end() ? given->second : "text";
  if (format != "text" && format != "markdown")
    return Fail(absl::InvalidArgumentError("--format: '" + format + "' is not text or markdown"));
  SurviveFileSizeLimit();

  const ProgressLines progress(arguments->options.quiet);
  std::vector<fs::path> folders;
  Evidence evidence;
  std::optional<RunRecord> stored;
  for (const std::string& folder : arguments->operands) {
    if (IsAmong(folder, folders)) continue;
    if (const absl::Status read = ReadFolder(folder, evidence, stored); !read.ok())
      return Fail(read);
    folders.emplace_back(folder);
  }

  recording::Options options = arguments->options;
  RunRecord run = stored.value_or(RunRecord{});
  if (arguments->given.contains("min-finding")) {
    run.min_finding = options.min_finding;
  } else if (!stored) {
    run.min_finding = std::ranges::find_if(evidence.recordings, IsOfProcess)->options.min_finding;
  }
  run.no_source |= evidence.options_are_lost;  // It may have been one of them.
  if (arguments->given.contains("no-source")) run.no_source = options.no_source;
  if (arguments->given.contains("minor")) run.minor = options.minor;
  if (!options.my_code.empty()) run.my_code = options.my_code;
  if (!options.suppressions.empty()) {
    const absl::StatusOr<std::string> rules = ReadSuppressions(options.suppressions);
    if (!rules.ok()) return Fail(rules.status());
    run.suppressions = *rules;
  }

  if (options.output.empty()) options.output = folders.front().string();
  absl::Status status =
      options.force ? absl::OkStatus() : RefuseToOverwrite(options.output, folders);
  if (status.ok() && !options.force) status = RefuseToLoseProcesses(options.output, evidence);
  std::vector<fs::path> created;
  if (status.ok()) status = CreateFolder(options.output, created);
  return status.ok() ? Conclude(evidence, run, options, format == "markdown") : Fail(status);
}

}  // namespace whoholds::cli
