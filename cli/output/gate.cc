#include "cli/output/gate.h"

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cli/messages.h"
#include "cli/verbs/verbs.h"
#include "report/text/summary.h"
#include "report/text/text.h"
#include "report/wording.h"

namespace whoholds::cli {
namespace {

using analysis::BlindSpot;
using report::FormatBytes;

struct Gate {
  const char* flag;
  std::optional<uint64_t> limit;
  uint64_t found = 0;
  std::vector<BlindSpot> blind_spots;
  std::string subject;        // What comes before the figure. If it is empty, nothing is said.
  std::string explanation{};  // Whole lines.
};

// A pull request shows only the standard output.
int Judge(const std::vector<Gate>& gates, bool as_markdown = false) {
  const auto add_to_markdown = [&](const std::string& verdict) {
    if (as_markdown) std::fputs(absl::StrCat("\n**", verdict, ".**\n").c_str(), stdout);
  };
  bool is_over = false;
  bool is_blind = false;
  for (const Gate& gate : gates) {
    if (!gate.limit) continue;
    const std::string option = absl::StrCat(gate.flag, " ", FormatBytes(*gate.limit));
    if (gate.found > *gate.limit) {
      is_over = true;
      add_to_markdown(absl::StrCat(option, " fails, with ", FormatBytes(gate.found)));
      if (gate.subject.empty()) continue;
      const std::string text = absl::StrCat(
          report::Printable(gate.subject), " ", FormatBytes(gate.found), ", more than ", option,
          gate.explanation.empty() ? ".\n" : ":\n", gate.explanation);
      std::fputs(text.c_str(), stderr);
      continue;
    }
    const auto spot = std::ranges::find_if(gate.blind_spots, [&](const BlindSpot& each) {
      return !each.bytes || *each.bytes > *gate.limit - gate.found;
    });
    if (spot == gate.blind_spots.end()) continue;
    is_blind = true;
    add_to_markdown(option + " cannot be checked");
    LogError(absl::StrCat(option, " cannot be checked: ", spot->why));
  }
  return is_over ? kExitFindings : is_blind ? kExitFailure : 0;
}

std::vector<BlindSpot> BlindToPeak(const analysis::Report& report) {
  std::vector<BlindSpot> spots = report.blind_spots;
  std::erase_if(spots,
                [](const auto& each) { return each.hides != analysis::Hidden::kEverything; });
  return spots;
}

// Where nobody read PSS, a forked child may have copied any page that it inherited.
std::vector<BlindSpot> BlindToHostPeak(const analysis::Report& report) {
  std::vector<BlindSpot> spots = BlindToPeak(report);
  const auto row = std::ranges::find(report.coverage, "process tree", &analysis::Coverage::what);
  if (row == report.coverage.end() || row->observed) return spots;
  uint64_t inherited = 0;
  for (const analysis::Process& process : report.processes) {
    const auto parent =
        std::ranges::find(report.processes, process.parent, &analysis::Process::pid);
    // Windows, which has a commit charge, has no fork.
    if (parent != report.processes.end() && !process.commit)
      inherited += std::min(process.peak.private_bytes, parent->peak.private_bytes);
  }
  spots.push_back({.why = row->why, .bytes = inherited});
  return spots;
}

std::vector<BlindSpot> BlindToGpus(const analysis::Report& report, bool expects_gpu) {
  std::vector<BlindSpot> spots = BlindToPeak(report);
  if (!expects_gpu && report.devices.empty()) return spots;
  for (const analysis::Coverage& row : report.coverage) {
    if (row.what == "cuda" && !row.observed && !row.is_moot) spots.push_back({.why = row.why});
  }
  // What the host held is no bound on what a GPU did.
  for (BlindSpot& spot : spots) spot.bytes.reset();
  if (report.devices.empty()) spots.push_back({.why = "no memory on a GPU was seen"});
  return spots;
}

}  // namespace

int ApplyGates(const analysis::Report& report, const recording::Options& options,
               bool as_markdown) {
  constexpr size_t kMostLines = 8;
  const uint64_t confirmed = ConfirmedBytes(report);
  const analysis::Device none;
  const analysis::Device& gpu =
      report.devices.empty()
          ? none
          : *std::ranges::max_element(report.devices, {}, &analysis::Device::peak);
  uint64_t all = 0;
  for (const analysis::Finding& finding : report.findings) all += finding.bytes;
  if (options.fail_over && confirmed <= *options.fail_over && all > *options.fail_over &&
      !options.quiet) {
    LogWarning("--fail-over counts only confirmed findings, and " + FormatBytes(all - confirmed) +
               " are suspected; --fail-peak limits the peak, whatever its cause");
  }
  // The summary has the accounts.
  const auto explain = [&](const std::vector<analysis::AccountRow>& account) {
    return options.quiet ? report::RenderAccount(account, kMostLines) : "";
  };
  return Judge({{"--fail-over", options.fail_over, confirmed, report.blind_spots,
                 options.quiet ? "" : "Confirmed findings add up to"},
                {"--fail-peak", options.fail_peak, report.peak.HostTotal(), BlindToHostPeak(report),
                 "The peak is", explain(report.account)},
                {"--fail-gpu-peak", options.fail_gpu_peak, gpu.peak, BlindToGpus(report, true),
                 "The peak of " + gpu.name + " is", explain(gpu.account)}},
               as_markdown);
}

int ApplyGates(const report::Diff& diff, std::optional<uint64_t> fail_over,
               std::optional<uint64_t> fail_rise, bool has_shown_rows) {
  // What the earlier run missed can only make a finding look new, or a peak look higher.
  const analysis::Report& after = diff.after.report;
  Gate rise{"--fail-rise",
            fail_rise,
            SaturatingSub(after.peak.HostTotal(), diff.before.report.peak.HostTotal()),
            BlindToGpus(after, !diff.before.report.devices.empty()),
            "The peak rose by",
            has_shown_rows ? "" : report::RenderAccountChanges(diff)};
  for (const analysis::Paired<analysis::Device>& device : diff.comparison.devices) {
    const uint64_t bytes = SaturatingSub(device.after ? device.after->peak : 0,
                                         device.before ? device.before->peak : 0);
    if (bytes <= rise.found) continue;
    rise.found = bytes;
    rise.subject = "The peak of " + device.Latest().name + " rose by";
  }
  if (after.exit.signal || after.exit.code.value_or(0) != 0)
    rise.blind_spots.push_back({.why = "the run after failed, so it may have stopped early"});
  return Judge({{"--fail-over", fail_over, diff.comparison.added_bytes, after.blind_spots,
                 "Confirmed findings grew by"},
                rise});
}

uint64_t ConfirmedBytes(const analysis::Report& report) {
  uint64_t bytes = 0;
  for (const analysis::Finding& finding : report.findings)
    bytes += finding.level == analysis::Level::kConfirmed ? finding.bytes : 0;
  return bytes;
}

}  // namespace whoholds::cli
