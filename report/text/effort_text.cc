#include "report/text/effort_text.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "analysis/tables/effort.h"
#include "analysis/words.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

using analysis::Counted;

std::string Milliseconds(double seconds) { return absl::StrFormat("%.1f ms", seconds * 1e3); }

const char* When(analysis::Moment moment) {
  switch (moment) {
    case analysis::Moment::kGrowth:
      return "as memory grew";
    case analysis::Moment::kPlateau:
      return "after a new high";
    case analysis::Moment::kTeardown:
      return "at exit";
    default:
      return "at a sleep or on request";
  }
}

std::string DescribeWork(const recording::Work& work) {
  std::vector<std::string> parts;
  for (const auto& [count, noun] :
       {std::pair(work.objects, "object"), std::pair(work.names, "described object"),
        std::pair(work.items, "table row"), std::pair(work.calls, "system call"),
        std::pair(work.pages, "page")}) {
    if (count > 0) parts.push_back(Counted(count, noun));
  }
  if (work.bytes > 0) parts.push_back(FormatBytes(work.bytes));
  return parts.empty() ? "no work" : absl::StrJoin(parts, ", ");
}

}  // namespace

std::vector<std::string> DescribeEffort(const analysis::Report& report) {
  std::vector<std::string> lines;
  for (const analysis::Process& process : report.processes) {
    for (const analysis::SnapshotCost& snapshot : process.snapshots) {
      lines.push_back(absl::StrCat(
          "process ", process.pid, ", snapshot ", When(snapshot.moment), ": ",
          Counted(snapshot.objects, "object"),
          snapshot.whole_heap ? ", the whole heap" : " that threads and your modules reach",
          snapshot.cut_short ? ", cut short" : "", ", in ", Milliseconds(snapshot.seconds)));
    }
  }
  uint64_t charged = 0;
  for (const recording::EffortRecord& job : report.effort) {
    charged += job.cost;
    if (job.runs == 0) continue;
    lines.push_back(absl::StrCat(analysis::JobName(job.job), ": ", Counted(job.runs, "run"), " (",
                                 DescribeWork(job.work), "), charged ",
                                 Milliseconds(analysis::Seconds(job.cost)), ", took ",
                                 Milliseconds(analysis::Seconds(job.elapsed))));
  }
  lines.push_back("charged to --snapshot-budget, in all processes together: " +
                  Milliseconds(analysis::Seconds(charged)));
  for (const analysis::Coverage& row : report.coverage) {
    lines.push_back(
        absl::StrCat(row.observed ? "observed: " : "not observed: ", row.what, " (", row.why, ")"));
  }
  return lines;
}

}  // namespace whoholds::report
