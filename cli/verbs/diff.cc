// whoholds diff: what a change fixed, added and did to the peak.

#include "report/diff.h"

#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cli/arguments.h"
#include "cli/borrowed_option.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/output/destination.h"
#include "cli/output/gate.h"
#include "cli/output/output_folder.h"
#include "cli/verbs/verbs.h"
#include "report/json/saved_report.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestReport = size_t{1} << 30;

using Renderer = std::string (*)(const report::Diff&);

Syntax DiffSyntax() {
  recording::OptionSpec rise =
      Borrow("fail-peak", "SIZE", "", "Exit 23 if the peak in RAM, or of a GPU, rose by more");
  rise.name = "fail-rise";
  return {.verb = "diff",
          .operands = "BEFORE AFTER",
          .purpose = "Compares two runs. Each is an output folder or a report.json.",
          .options = {{"format", 0, "", "FORMAT", "by the ending of FILE, else text",
                       "text, markdown, json or html", false, nullptr, nullptr},
                      Borrow("output", "FILE", "standard output", "The file to write"),
                      Borrow("force", "", "", "Replace FILE"),
                      Borrow("fail-over", "SIZE", "",
                             "Exit 23 if confirmed findings are new or have grown by more"),
                      rise,
                      NoSourceOption()}};
}

absl::StatusOr<Renderer> ChooseRenderer(const Arguments& arguments) {
  const auto given = arguments.values.find("format");
  const std::string format = given != arguments.values.end()
                                 ? "." + given->second
                                 : fs::path(arguments.options.output).extension().string();
  if (format == ".json") return &report::RenderDiffJson;
  if (format == ".markdown" || (format == ".md" && given == arguments.values.end()))
    return &report::RenderDiffMarkdown;
  if (format == ".html") return &report::RenderDiffHtml;
  if (format == ".text" || given == arguments.values.end()) return &report::RenderDiffText;
  return absl::InvalidArgumentError("--format: '" + given->second +
                                    "' is not text, markdown, json or html");
}

// The recordings are not analysed again: by now the source files are those of the later run.
absl::StatusOr<report::NamedRun> ReadRun(const std::string& name) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(name, ignored);
  const fs::path path = is_folder ? fs::path(name) / kJsonReportName : fs::path(name);
  if (is_folder && !fs::exists(path, ignored)) {
    const bool recorded = !ListRecordings(name).value_or(std::vector<fs::path>()).empty();
    return absl::NotFoundError(absl::StrCat(
        name, " holds no report.json", recorded ? "; write it with: whoholds report DIR" : ""));
  }
  if (fs::is_regular_file(path, ignored) && fs::file_size(path, ignored) > kLargestReport)
    return absl::InvalidArgumentError(path.string() + " is larger than 1 GiB, so it is no report");
  const absl::StatusOr<std::string> text = ReadFile(path, kLargestReport);
  if (!text.ok()) return text.status();
  absl::StatusOr<analysis::Report> parsed = report::ParseSavedReport(*text);
  // Every finding of the other run would pass for fixed, or for new.
  if (parsed.ok() && parsed->processes.empty()) {
    parsed = absl::InvalidArgumentError("nothing was recorded in that run");
  }
  if (parsed.ok()) return report::NamedRun{name, *std::move(parsed)};
  return absl::InvalidArgumentError(
      absl::StrCat("cannot compare ", path.string(), ": ", parsed.status().message()));
}

// After the comparison, which matches better with it.
void DropSource(analysis::Comparison& comparison) {
  for (analysis::FindingChange& change : comparison.findings) {
    for (std::optional<analysis::Finding>* side : {&change.before, &change.after}) {
      if (!side->has_value()) continue;
      for (analysis::Site& site : (*side)->sites) site.source.clear();
    }
  }
}

}  // namespace

int DiffVerb(const std::vector<std::string>& words) {
  const absl::StatusOr<Arguments> arguments = ParseArguments(DiffSyntax(), words);
  if (!arguments.ok()) return Fail(arguments.status());
  if (arguments->printed_help) return 0;
  if (arguments->operands.size() != 2) {
    LogError("two runs are needed; write: whoholds diff [OPTIONS] BEFORE AFTER");
    return kExitFailure;
  }
  const recording::Options& options = arguments->options;
  const std::string output = options.output.empty() ? std::string(kStandardOutput) : options.output;
  const absl::StatusOr<Renderer> render = ChooseRenderer(*arguments);
  if (!render.ok()) return Fail(render.status());
  if (const absl::Status free = CheckDestination(output, options.force); !free.ok()) {
    return Fail(free);
  }
  absl::StatusOr<report::NamedRun> before = ReadRun(arguments->operands[0]);
  if (!before.ok()) return Fail(before.status());
  absl::StatusOr<report::NamedRun> after = ReadRun(arguments->operands[1]);
  if (!after.ok()) return Fail(after.status());

  report::Diff diff = {*std::move(before), *std::move(after), {}};
  diff.comparison = analysis::Compare(diff.before.report, diff.after.report);
  if (options.no_source) DropSource(diff.comparison);
  if (const absl::Status written = WriteDestination(output, (*render)(diff)); !written.ok()) {
    return Fail(written);
  }
  return ApplyGates(diff, options.fail_over, options.fail_peak,
                    output == kStandardOutput && *render == &report::RenderDiffText);
}

}  // namespace whoholds::cli
