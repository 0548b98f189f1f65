#include "analysis/analyze.h"

#include <algorithm>
#include <set>

#include "analysis/detectors/cycle.h"
#include "analysis/detectors/device_leak.h"
#include "analysis/detectors/native_garbage.h"
#include "analysis/detectors/outlived.h"
#include "analysis/detectors/oversized_view.h"
#include "analysis/detectors/ranks.h"
#include "analysis/detectors/retained.h"
#include "analysis/detectors/second_copy.h"
#include "analysis/detectors/stale_graph.h"
#include "analysis/run/graph.h"
#include "analysis/tables/coverage.h"
#include "analysis/tables/devices.h"
#include "analysis/tables/files.h"
#include "analysis/tables/holders.h"
#include "analysis/tables/job.h"
#include "analysis/tables/peak.h"
#include "analysis/tables/scopes.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

std::string NameOf(recording::Ending ending) {
  if (ending == recording::Ending::kExit) return "exit";
  if (ending == recording::Ending::kStopped) return "stopped";
  return ending == recording::Ending::kExec ? "exec" : "unknown";
}

std::vector<SnapshotCost> ListSnapshots(const Recording& image) {
  constexpr std::array kMoments = {"growth", "plateau", "rest", "teardown"};
  std::vector<SnapshotCost> costs;
  for (const recording::Snapshot& snapshot : image.snapshots) {
    const recording::SnapshotRecord& record = snapshot.record;
    if (record.moment >= recording::Moment::kCollection) continue;
    costs.push_back({kMoments[static_cast<size_t>(record.moment)], record.whole_heap != 0,
                     record.objects_visited, Seconds(record.pause)});
  }
  return costs;
}

std::vector<Finding> ListFindings(Graph& graph, uint64_t min_finding) {
  std::vector<Finding> findings = FindSecondCopies(graph, min_finding);

  Claimed claimed;
  std::ranges::move(FindOutlived(graph, claimed), std::back_inserter(findings));
  std::ranges::move(FindNativeGarbage(graph, min_finding, claimed), std::back_inserter(findings));
  for (const auto judge : {JudgeRetained, JudgeViews, JudgeGrowth}) {
    std::ranges::move(FindSuspects(graph, min_finding, judge, claimed),
                      std::back_inserter(findings));
  }
  std::ranges::move(FindCycles(graph, min_finding, Garbage::kAll, claimed),
                    std::back_inserter(findings));
  std::ranges::move(FindDeviceLeaks(graph, min_finding, claimed), std::back_inserter(findings));
  std::ranges::move(FindStaleGraphs(graph, min_finding), std::back_inserter(findings));
  for (Finding& finding : findings) AddNames(finding);
  std::ranges::stable_sort(findings, std::greater(), &Finding::bytes);
  return findings;
}

std::vector<Process> ListProcesses(const Graph& graph) {
  std::set<std::pair<std::string, int64_t>> watched;
  for (const Recording* image : graph.images()) watched.emplace(image->host, image->header.pid);
  std::vector<Process> processes;
  for (const Recording* image : graph.images()) {
    const recording::Header& header = image->header;
    const bool has_parent = watched.contains({image->host, header.parent_pid});
    processes.push_back({.pid = header.pid,
                         .parent = has_parent ? std::optional(header.parent_pid) : std::nullopt,
                         .host = image->host,
                         .command = image->command,
                         .blocks_seen = header.blocks_seen,
                         .ending = NameOf(header.ending),
                         .peak = PeakOf(header.peak),
                         .shim_bytes = header.shim_bytes,
                         .snapshots = ListSnapshots(*image)});
  }
  return processes;
}

}  // namespace

std::vector<Finding> AnalyzeCollections(std::span<const recording::Recording> recordings,
                                        uint64_t min_finding) {
  Graph graph(recordings);
  return FindCycles(graph, min_finding, Garbage::kCollected, {});
}

Report AnalyzeFindings(Graph& graph, uint64_t min_finding) {
  return {.findings = ListFindings(graph, min_finding), .coverage = ListCoverage(graph)};
}

Report Analyze(std::span<const recording::Recording> recordings, uint64_t min_finding) {
  Graph graph(recordings);
  return Analyze(graph, min_finding);
}

Report Analyze(Graph& graph, uint64_t min_finding) {
  Report report{.processes = ListProcesses(graph),
                .findings = FindInEachRank(graph, min_finding,
                                           [&] { return ListFindings(graph, min_finding); }),
                .files = ListFiles(graph),
                .scopes = ListScopes(graph),
                .coverage = ListCoverage(graph)};

  if (const Recording* largest = LargestImage(graph)) {
    report.command = graph.images().front()->command;
    report.holders = HoldersAtPeak(graph, *largest);
    for (Holder& holder : report.holders) AddNames(holder);
    report.teardown_holders = HoldersAtTeardown(graph, *largest);
  }
  DescribeJob(graph, min_finding, report);
  DescribeDevices(graph, report);
  return report;
}

}  // namespace whoholds::analysis
