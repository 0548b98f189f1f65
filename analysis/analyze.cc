#include "analysis/analyze.h"

#include <algorithm>
#include <set>

#include "analysis/coverage.h"
#include "analysis/files.h"
#include "analysis/graph.h"
#include "analysis/peak.h"
#include "analysis/second_copy.h"

namespace whoholds::analysis {
namespace {

std::string NameOf(recording::Ending ending) {
  if (ending == recording::Ending::kExit) return "exit";
  return ending == recording::Ending::kExec ? "exec" : "unknown";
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
                         .shim_bytes = header.shim_bytes});
  }
  return processes;
}

}  // namespace

Report Analyze(std::span<const recording::Recording> recordings, uint64_t min_finding) {
  Graph graph(recordings);
  Report report{.processes = ListProcesses(graph),
                .findings = FindSecondCopies(graph, min_finding),
                .files = ListFiles(graph),
                .coverage = ListCoverage(graph)};
  std::ranges::stable_sort(report.findings, std::greater(), &Finding::bytes);
  if (const Recording* largest = LargestImage(graph)) {
    report.command = graph.images().front()->command;
    report.peak = PeakOf(largest->header.peak);
    report.holders = LargestAllocationSites(graph, *largest);
  }
  return report;
}

}  // namespace whoholds::analysis
