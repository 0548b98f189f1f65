// whoholds export: writes a run in another tool's format.

#include <algorithm>
#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/run/run.h"
#include "analysis/suppressions.h"
#include "analysis/tables/profile.h"
#include "cli/arguments.h"
#include "cli/borrowed_option.h"
#include "cli/messages.h"
#include "cli/output/conclusion.h"
#include "cli/output/destination.h"
#include "cli/output/run_record.h"
#include "cli/system.h"
#include "cli/verbs/verbs.h"
#include "report/export/exports.h"
#include "report/text/text.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

// It has one of the two renderers. Those of one process are binary.
struct Format {
  std::string_view name;
  const char* file;
  const char* reader;
  std::string (*of_process)(const analysis::Profile&);
  std::string (*of_run)(const analysis::Report&, const analysis::Views&);
};

constexpr std::array kFormats = {
    Format{"torch-snapshot", "snapshot.pickle", "PyTorch's memory viewer",
           report::RenderTorchSnapshot, nullptr},
    Format{"pprof", "profile.pb.gz", "go tool pprof", report::RenderPprof, nullptr},
    Format{"perfetto", "trace.json", "Perfetto", nullptr, report::RenderPerfetto},
    Format{"dot", "findings.dot", "dot -Tsvg", nullptr, report::RenderDot}};

Syntax ExportSyntax() {
  return {.verb = "export",
          .operands = "FORMAT DIR",
          .purpose = "Writes a run for another tool: torch-snapshot, pprof, perfetto or dot.",
          .options = {Borrow("output", "FILE", "a file in DIR",
                             "The file to write, or - for standard output"),
                      Borrow("force", "", "", "Replace the file"),
                      Borrow("quiet", "", "", "Do not say what was written"),
                      {"pid", 0, "", "PID", "the largest",
                       "The process, for torch-snapshot and pprof", false, nullptr, nullptr},
                      NoSourceOption()}};
}

struct StoredRun {
  Evidence evidence;
  RunRecord record;
};

absl::StatusOr<StoredRun> ReadStoredRun(const fs::path& folder) {
  StoredRun run;
  if (absl::Status status = Gather(folder, run.evidence); !status.ok()) return status;
  if (std::ranges::none_of(run.evidence.recordings, [](const recording::Recording& each) {
        return each.path.extension() == recording::kRecordingSuffix;
      })) {
    return absl::NotFoundError(run.evidence.gaps.empty()
                                   ? folder.string() + " holds no recording (*.whoholds)"
                                   : run.evidence.gaps.back().why);
  }
  // An export has no place for coverage, so what it lacks is said here.
  for (const analysis::Coverage& gap : run.evidence.gaps) LogWarning(gap.why);
  for (const recording::Recording& each : run.evidence.recordings) {
    if (!each.damage.empty()) LogWarning(absl::StrCat(each.path.string(), ": ", each.damage));
  }
  absl::StatusOr<RunRecord> record = ReadRunRecord(folder);
  if (record.ok()) {
    run.record = *std::move(record);
  } else {
    run.record.min_finding = run.evidence.recordings.front().options.min_finding;
    // A damaged one may have said --no-source.
    run.record.no_source = !absl::IsNotFound(record.status());
    if (run.record.no_source) LogWarning(std::string(record.status().message()));
  }
  return run;
}

absl::StatusOr<const recording::Recording*> ChooseProcess(const analysis::Run& recorded,
                                                          const Arguments& arguments) {
  const std::vector<const recording::Recording*> images = analysis::ProcessesBySize(recorded);
  const auto pid = arguments.values.find("pid");
  if (pid == arguments.values.end()) return images.front();
  for (const recording::Recording* image : images) {
    if (absl::StrCat(image->header.pid) == pid->second) return image;
  }
  return absl::NotFoundError("--pid: there is no recording of a process '" + pid->second +
                             "'; the report lists the processes");
}

// `subject` says what the export is of.
absl::StatusOr<std::string> Render(const Format& format, const StoredRun& run,
                                   const Arguments& arguments, std::string& subject) {
  analysis::Run recorded(run.evidence.recordings);
  if (recorded.images().empty()) return absl::DataLossError("no recording has a whole header");
  ApplyChoices(recorded, run.evidence, run.record);
  if (arguments.options.no_source) recorded.OmitSource();
  if (format.of_process != nullptr) {
    const auto image = ChooseProcess(recorded, arguments);
    if (!image.ok()) return image.status();
    subject = absl::StrCat("the peak of process ", (*image)->header.pid);
    return format.of_process(analysis::WholeProfile(recorded, **image));
  }
  const auto rules = analysis::ParseSuppressions(run.record.suppressions);
  if (!rules.ok()) return rules.status();
  analysis::Report report = BuildReport(recorded, run.evidence, run.record);
  analysis::Suppress(*rules, report.findings);
  subject = "the run";
  return format.of_run(report, analysis::BuildViews(recorded, report));
}

absl::Status Export(const Arguments& arguments) {
  const std::vector<std::string>& operands = arguments.operands;
  const std::string formats = "torch-snapshot, pprof, perfetto or dot";
  if (operands.size() != 2) {
    return absl::InvalidArgumentError(
        "write: whoholds export [OPTIONS] FORMAT DIR, where FORMAT is " + formats);
  }
  const auto format = std::ranges::find(kFormats, operands[0], &Format::name);
  if (format == kFormats.end()) {
    return absl::InvalidArgumentError("the format '" + operands[0] + "' is not " + formats);
  }
  if (format->of_run != nullptr && arguments.values.contains("pid")) {
    return absl::InvalidArgumentError("--pid: " + operands[0] + " always covers the whole run");
  }
  const recording::Options& options = arguments.options;
  const std::string output =
      options.output.empty() ? (fs::path(operands[1]) / format->file).string() : options.output;
  if (output == kStandardOutput && format->of_process != nullptr && OutputIsTerminal()) {
    return absl::InvalidArgumentError(operands[0] + " is binary, and the output is a terminal");
  }
  if (absl::Status free = CheckDestination(output, options.force); !free.ok()) return free;

  const absl::StatusOr<StoredRun> run = ReadStoredRun(operands[1]);
  if (!run.ok()) return run.status();
  std::string subject;
  const absl::StatusOr<std::string> content = Render(*format, *run, arguments, subject);
  if (!content.ok()) return content.status();
  if (absl::Status written = WriteDestination(output, *content); !written.ok()) return written;
  if (!options.quiet && output != kStandardOutput) {
    absl::FPrintF(stderr, "whoholds: wrote %s to %s, for %s\n", subject, report::Printable(output),
                  format->reader);
  }
  return absl::OkStatus();
}

}  // namespace

int ExportVerb(const std::vector<std::string>& words) {
  const absl::StatusOr<Arguments> arguments = ParseArguments(ExportSyntax(), words);
  if (!arguments.ok()) return Fail(arguments.status());
  if (arguments->printed_help) return 0;
  const absl::Status status = Export(*arguments);
  return status.ok() ? 0 : Fail(status);
}

}  // namespace whoholds::cli
