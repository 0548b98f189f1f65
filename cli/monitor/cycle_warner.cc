#include "cli/monitor/cycle_warner.h"

#include <algorithm>
#include <exception>

#include "absl/strings/str_cat.h"
#include "analysis/analyze.h"
#include "cli/messages.h"
#include "cli/output/conclusion.h"
#include "recording/effort/governor.h"
#include "report/wording.h"

namespace whoholds::cli {

CycleWarner::CycleWarner(std::filesystem::path folder, const RunRecord& run)
    : folder_(std::move(folder)),
      min_finding_(run.min_finding),
      rules_(analysis::ParseSuppressions(run.suppressions)
                 .value_or(std::vector<analysis::Suppression>())) {}

std::chrono::nanoseconds CycleWarner::Poll() {
  constexpr std::chrono::nanoseconds kShortestWait = std::chrono::milliseconds(100);
  const auto began = std::chrono::steady_clock::now();
  try {
    WarnOfNewCycles();
  } catch (const std::exception& error) {
    // The launcher must outlive the program, whatever the recordings hold.
    LogError(absl::StrCat("cannot look for cycles: ", error.what()));
    return std::chrono::minutes(10);
  }
  const std::chrono::nanoseconds took = std::chrono::steady_clock::now() - began;
  return std::max(kShortestWait,
                  std::chrono::nanoseconds(WaitAfter(recording::Chore::kWarning, took.count())));
}

void CycleWarner::WarnOfNewCycles() {
  Evidence evidence;
  if (!Gather(folder_, evidence).ok()) return;
  uint64_t bytes = 0;
  for (const recording::Recording& recording : evidence.recordings) {
    for (const recording::CollectedRecord& record : recording.collected) bytes += record.bytes;
  }
  if (bytes < min_finding_ || std::exchange(collected_bytes_, bytes) == bytes) return;
  std::vector<analysis::Finding> cycles =
      analysis::AnalyzeCollections(evidence.recordings, min_finding_);
  analysis::Suppress(rules_, cycles);
  for (const analysis::Finding& cycle : cycles) {
    bool is_new = true;
    for (const analysis::Site& site : cycle.sites)
      is_new &= warned_.emplace(site.file, site.line).second;
    if (!is_new) continue;
    LogWarning(absl::StrCat("a cycle held ", report::FormatBytes(cycle.bytes), " from ",
                            report::DescribePlace(cycle.sites[0]), " until it was collected",
                            cycle.holders.empty() ? "" : ": " + cycle.holders[0]));
  }
}

}  // namespace whoholds::cli
