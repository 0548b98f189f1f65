#include "analysis/analyze.h"

#include <algorithm>
#include <set>

#include "analysis/account/account.h"
#include "analysis/detect.h"
#include "analysis/gaps/blind_spots.h"
#include "analysis/gaps/missing_modules.h"
#include "analysis/gaps/unwatched.h"
#include "analysis/gpu/devices.h"
#include "analysis/run/run.h"
#include "analysis/tables/coverage.h"
#include "analysis/tables/effort.h"
#include "analysis/tables/files.h"
#include "analysis/tables/holders.h"
#include "analysis/tables/job.h"
#include "analysis/tables/peak.h"
#include "analysis/tables/scopes.h"
#include "analysis/words.h"
#include "analysis/worth/weigh.h"

namespace whoholds::analysis {
namespace {

std::vector<SnapshotCost> ListSnapshots(const Recording& image) {
  std::vector<SnapshotCost> costs;
  for (const recording::Snapshot& snapshot : image.snapshots) {
    const recording::SnapshotRecord& record = snapshot.record;
    if (record.moment >= recording::Moment::kCollection) continue;
    costs.push_back({record.moment, record.whole_heap != 0, record.cut_short != 0,
                     record.objects_visited, Seconds(record.pause)});
  }
  return costs;
}

std::vector<Process> ListProcesses(const Run& run) {
  std::set<std::pair<std::string, int64_t>> watched;
  for (const Recording* image : run.images()) watched.emplace(image->host, image->header.pid);
  std::vector<Process> processes;
  for (const Recording* image : run.images()) {
    const recording::Header& header = image->header;
    const bool has_parent = watched.contains({image->host, header.parent_pid});
    processes.push_back({.pid = header.pid,
                         .parent = has_parent ? std::optional(header.parent_pid) : std::nullopt,
                         .host = image->host,
                         .command = image->command,
                         .blocks_seen = header.blocks_seen,
                         .ending = header.ending,
                         .peak = PeakOf(header.peak),
                         .shim_bytes = header.shim_bytes,
                         .snapshots = ListSnapshots(*image)});
  }
  return processes;
}

void DescribeGaps(const Run& run, uint64_t min_finding, Report& report) {
  const Trees trees(run);
  report.unwatched = ListUnwatched(run, trees);
  report.coverage = ListCoverage(run, report.unwatched);
  report.blind_spots = ListBlindSpots(run, trees, report.unwatched, min_finding);
}

}  // namespace

std::vector<Finding> AnalyzeCollections(std::span<const recording::Recording> recordings,
                                        uint64_t min_finding) {
  Run run(recordings);
  const Trees trees(run);
  Inquiry inquiry{.run = run,
                  .trees = trees,
                  .images = run.images(),
                  .min_finding = min_finding,
                  .only_collected = true};
  return DetectWith(cycle::Find, inquiry);
}

std::vector<Finding> AnalyzeCheck(Run& run, ProgramTime check) {
  const Trees trees(run);
  Inquiry inquiry{.run = run, .trees = trees, .images = run.images(), .check = check};
  return DetectWith(outlived::Find, inquiry);
}

Report AnalyzeFindings(Run& run, uint64_t min_finding) {
  Report report;
  Weigh(run, Detect(run, min_finding), min_finding, report);
  DescribeGaps(run, min_finding, report);
  return report;
}

Report Analyze(std::span<const recording::Recording> recordings, uint64_t min_finding) {
  Run run(recordings);
  return Analyze(run, min_finding);
}

Report Analyze(Run& run, uint64_t min_finding) {
  Report report{.processes = ListProcesses(run),
                .files = ListFiles(run),
                .scopes = ListScopes(run),
                .effort = SumEffort(run)};
  Weigh(run, Detect(run, min_finding), min_finding, report);
  DescribeGaps(run, min_finding, report);

  if (const Recording* largest = LargestImage(run)) {
    report.command = run.images().front()->command;
    report.holders = HoldersAtPeak(run, *largest);
    for (Holder& holder : report.holders) AddNames(holder);
    report.teardown_holders = HoldersAtTeardown(run, *largest);
  }
  DescribeJob(run, min_finding, report);
  DescribeDevices(run, report);
  AddAccount(run, report);
  // First, since the summary has room for only a few.
  if (const auto gap = run.sources().Gap()) report.coverage.insert(report.coverage.begin(), *gap);
  if (const auto gap = MissingModulesGap(run))
    report.coverage.insert(report.coverage.begin(), *gap);
  return report;
}

}  // namespace whoholds::analysis
