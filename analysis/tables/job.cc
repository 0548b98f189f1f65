#include "analysis/tables/job.h"

#include <algorithm>

#include "analysis/run/labels.h"
#include "analysis/tables/commit.h"
#include "analysis/tables/ranks.h"
#include "analysis/tables/segments.h"
#include "analysis/tables/timeline.h"
#include "analysis/tables/unfinished.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

// A pool ends all its workers by a signal, and one row says that well enough.
void JoinEndings(const Run& run, std::vector<Coverage>& coverage) {
  const auto is_ending = [](const Coverage& row) { return row.what == "ending"; };
  if (std::ranges::count_if(coverage, is_ending) < 2) return;
  const auto count = std::ranges::count_if(run.images(), [&](const Recording* image) {
    return image->header.ending == Ending::kUnknown && !run.IsAsker(*image);
  });
  std::erase_if(coverage, is_ending);
  coverage.push_back({"ending", false,
                      absl::StrCat("each of ", count,
                                   " processes was killed or still runs, so their figures are from "
                                   "the last measurement")});
}

}  // namespace

void DescribeJob(Run& run, uint64_t min_finding, Report& report) {
  const Trees trees(run);
  AddTimelines(run, trees, report);
  AddCommitCharge(run, trees, report);
  LabelProcesses(run, trees, report.processes);
  report.ranks = CompareRanks(report, min_finding);
  report.segments = ListSegments(run, report.processes);
  report.unfinished = ListUnfinished(run, trees, report.processes);
  JoinEndings(run, report.coverage);
  uint64_t folded = 0;
  for (const Tree& tree : trees.all()) folded += tree.record.folded;
  if (folded > 0) {
    report.coverage.push_back(
        {"later workers", true,
         absl::StrCat(
             Counted(folded, "recording"),
             " showed nothing that earlier ones had not, and only the timeline has them")});
  }
}

}  // namespace whoholds::analysis
