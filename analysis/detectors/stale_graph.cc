#include "analysis/detectors/stale_graph.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "analysis/run/device_sites.h"
#include "analysis/tables/holders.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

using recording::GraphSiteRecord;
using recording::OvertakenRecord;

constexpr uint64_t kLastingGraph = 100'000'000;
constexpr size_t kFewestMultiplying = 16;

class SiteJudge {
 public:
  SiteJudge(Graph& graph, const Recording& image, const GraphSiteRecord& site)
      : graph_(graph), image_(image), site_(site) {}

  Finding Dangling() const {
    if (site_.dangling_launches == 0) return {};
    Finding finding =
        Start(site_.dangling_is_certain != 0, site_.dangling.bytes, site_.dangling.count);
    finding.detail = absl::StrCat("launched ", Counted(site_.dangling_launches, "time"), " after ",
                                  Counted(finding.count, "buffer"), " that it uses had been freed");
    AddSite(finding, site_.launched_by, "launched");
    AddSite(finding, site_.freed_by, "freed");
    AddSite(finding, site_.dangling_block, "allocated");
    finding.evidence = site_.dangling_is_certain != 0
                           ? "a node of the graph has the buffer's address as a parameter"
                           : "a word in a kernel's parameters lies inside the buffer";
    finding.advice =
        "The graph now reads or writes memory that is no longer its own. Capture it again when a "
        "buffer is replaced, or update the buffer in place (copy_).";
    return finding;
  }

  Finding PinnedPool() const {
    // cuBLAS may take its workspace from the pool, and keep it for good.
    if (site_.pinned.bytes == 0 || IsWorkspace(graph_.SiteOf({&image_, site_.pinning_output}, "")))
      return {};
    Finding finding = Start(site_.pool_may_be_shared == 0, site_.pinned.bytes, site_.pinned.count);
    finding.seconds = Seconds(site_.pinned.longest);
    finding.detail = "the pool of a destroyed graph, pinned by its output";
    AddSite(finding, site_.pinning_output, "allocated");
    finding.holders = HoldersOfBothSides(graph_, image_, site_.pinning_output, {});
    finding.evidence =
        "a tensor from the private pool outlived the last graph that was seen to use the pool";
    finding.advice = "Clone the outputs that must outlive the graph, and drop the graph's own.";
    return finding;
  }

  Finding Superseded(const std::vector<OvertakenRecord>& overtaken) const {
    std::vector<OvertakenRecord> stale;
    // One that never ran may be waiting its turn: servers capture ahead.
    std::ranges::copy_if(overtaken, std::back_inserter(stale), [](const OvertakenRecord& each) {
      return each.lost_memory != 0 || (each.same_work != 0 && each.launches > 0);
    });
    if (stale.empty()) return {};
    const bool is_dead = std::ranges::any_of(stale, &OvertakenRecord::lost_memory);
    Finding finding = Of(stale, is_dead || stale.size() >= 2);
    if (stale.size() < 3 && finding.seconds < Seconds(kLastingGraph)) return {};
    finding.detail = Counted(stale.size(), "graph") + ", superseded but never evicted";
    finding.evidence =
        is_dead
            ? "a newer graph from this line runs, and memory that an old one uses is freed"
            : "a newer graph from this line does the same work, and the old ones never ran again";
    finding.advice = "Drop the old graph and its static buffers when you capture its replacement.";
    return finding;
  }

  // Each ran and was then left for the next, and captures went on for as long as replays did.
  Finding Multiplying(std::vector<OvertakenRecord> overtaken) const {
    std::erase_if(overtaken, [](const OvertakenRecord& each) { return each.launches == 0; });
    const uint64_t capturing = SaturatingSub(site_.last_capture, site_.first_capture);
    const bool is_warm_up = SaturatingSub(site_.last_launch, site_.last_capture) > capturing / 2;
    if (overtaken.size() < kFewestMultiplying || overtaken.size() < site_.live * 3 / 4 ||
        site_.live < site_.captures * 3 / 4 || is_warm_up) {
      return {};
    }
    Finding finding = Of(overtaken, false);
    finding.detail = Counted(overtaken.size(), "graph") + ", still multiplying";
    finding.evidence =
        "this line kept capturing until the end, and its older graphs never ran again";
    finding.advice = "Bound the cache of graphs, or pad the inputs to a few shapes.";
    return finding;
  }

 private:
  void AddSite(Finding& finding, recording::StackId stack, const std::string& role) const {
    if (stack != recording::StackId{}) graph_.AddSite(finding.sites, {&image_, stack}, role);
  }

  Finding Start(bool confirmed, uint64_t bytes, uint64_t count) const {
    Finding finding{.kind = "stale_graph",
                    .level = confirmed ? "confirmed" : "suspected",
                    .memory = "device",
                    .bytes = bytes,
                    .count = count,
                    .pids = {image_.header.pid},
                    .device = DeviceName(site_.device)};
    graph_.AddSite(finding.sites, {&image_, site_.stack}, "captured");
    return finding;
  }

  Finding Of(const std::vector<OvertakenRecord>& graphs, bool confirmed) const {
    Finding finding = Start(confirmed, 0, graphs.size());
    for (const OvertakenRecord& each : graphs) {
      finding.bytes += each.bytes;
      const uint64_t end = each.destroyed != 0 ? each.destroyed : image_.header.last_event;
      finding.seconds = std::max(finding.seconds, Seconds(SaturatingSub(end, each.since)));
    }
    const recording::StackId block =
        std::ranges::max(graphs, {}, &OvertakenRecord::bytes).largest_block;
    AddSite(finding, block, "allocated");
    finding.holders = HoldersOfBothSides(graph_, image_, block, {});
    return finding;
  }

  Graph& graph_;
  const Recording& image_;
  const GraphSiteRecord& site_;
};

// torch.compile frees and revives its graphs' buffers on purpose, and its user cannot evict them.
bool IsCompiled(const Site& site) {
  return std::ranges::any_of(site.stack, [](const Frame& frame) {
    return absl::StrContains(frame.file, "/torch/_inductor/");
  });
}

// The same fault in another process, or from another caller, adds to the finding.
void MergeStale(Finding finding, std::vector<Finding>& findings) {
  const auto key = [](const Finding& each) {
    return std::tuple(each.level, each.advice, each.sites[0].file, each.sites[0].line);
  };
  const auto same = std::ranges::find(findings, key(finding), key);
  if (same == findings.end()) return findings.push_back(std::move(finding));
  same->bytes += finding.bytes;
  same->count += finding.count;
  AddOnce(same->pids, finding.pids[0], SIZE_MAX);
}

}  // namespace

std::vector<Finding> FindStaleGraphs(Graph& graph, uint64_t min_finding) {
  std::vector<Finding> findings;
  for (const Recording* image : graph.images()) {
    std::map<recording::StackId, std::vector<OvertakenRecord>> overtaken;
    for (const auto& [record, tail] : image->All<OvertakenRecord>()) {
      if (record.since != 0) overtaken[record.stack].push_back(record);
    }
    for (const auto& [site, tail] : image->All<GraphSiteRecord>()) {
      const SiteJudge judge(graph, *image, site);
      Finding idle = judge.Superseded(overtaken[site.stack]);
      if (idle.kind.empty()) idle = judge.Multiplying(overtaken[site.stack]);
      for (Finding finding : {judge.Dangling(), std::move(idle), judge.PinnedPool()}) {
        if (!finding.kind.empty() && !IsCompiled(finding.sites[0]))
          MergeStale(std::move(finding), findings);
      }
    }
  }
  std::erase_if(findings, [&](const Finding& finding) { return finding.bytes < min_finding; });
  return findings;
}

}  // namespace whoholds::analysis
