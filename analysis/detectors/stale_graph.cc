// `stale_graph`: CUDA graphs that outlive their use or their memory, and pools that outlive graphs.

#include <algorithm>
#include <map>
#include <optional>

#include "analysis/detect.h"
#include "analysis/detectors/shared/lifetimes.h"
#include "analysis/merge.h"
#include "analysis/policy.h"
#include "analysis/run/device_names.h"
#include "analysis/run/device_sites.h"
#include "analysis/tables/holders.h"
#include "analysis/words.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis::stale_graph {
namespace {

using recording::GraphSiteRecord;
using recording::OvertakenRecord;

class SiteJudge {
 public:
  SiteJudge(Run& run, const Recording& image, const GraphSiteRecord& site)
      : run_(run), image_(image), site_(site) {}

  std::optional<Finding> Dangling() const {
    if (site_.dangling_launches == 0) return std::nullopt;
    Finding finding = Start(Cause::kDanglingGraph, site_.dangling_is_certain != 0,
                            site_.dangling.bytes, site_.dangling.count);
    finding.facts.launches = site_.dangling_launches;
    AddSite(finding, site_.launched_by, SiteRole::kLaunched);
    AddSite(finding, site_.freed_by, SiteRole::kFreed);
    AddSite(finding, site_.dangling_block, SiteRole::kAllocated);
    return finding;
  }

  std::optional<Finding> PinnedPool() const {
    // cuBLAS may take its workspace from the pool, and keep it for good.
    if (site_.pinned.bytes == 0 || !WorkspaceOf(run_, {&image_, site_.pinning_output}).empty())
      return std::nullopt;
    Finding finding = Start(Cause::kPinnedPool, site_.pool_may_be_shared == 0, site_.pinned.bytes,
                            site_.pinned.count);
    finding.seconds = Seconds(site_.pinned.longest);
    finding.burden.spans = {
        SpanOf(image_, site_.pinned.begin, site_.pinned.end, site_.pinned.bytes)};
    AddSite(finding, site_.pinning_output, SiteRole::kAllocated);
    finding.holders = HoldersOfStack(run_, image_, site_.pinning_output);
    return finding;
  }

  std::optional<Finding> Superseded(const std::vector<OvertakenRecord>& overtaken) const {
    std::vector<OvertakenRecord> stale;
    // One that never ran may be waiting its turn: servers capture ahead.
    std::ranges::copy_if(overtaken, std::back_inserter(stale), [](const OvertakenRecord& each) {
      return each.lost_memory != 0 || (each.same_work != 0 && each.launches > 0);
    });
    if (stale.empty()) return std::nullopt;
    const bool is_dead = std::ranges::any_of(stale, &OvertakenRecord::lost_memory);
    Finding finding = Of(Cause::kSupersededGraphs, stale,
                         is_dead || stale.size() >= policy::kFewestSurelySuperseded);
    finding.facts.graph_lost_memory = is_dead;
    if (stale.size() < policy::kSmallestPile && finding.seconds < Seconds(policy::kLasting))
      return std::nullopt;
    return finding;
  }

  // Each ran and was then left for the next, and captures went on for as long as replays did.
  std::optional<Finding> Multiplying(std::vector<OvertakenRecord> overtaken) const {
    std::erase_if(overtaken, [](const OvertakenRecord& each) { return each.launches == 0; });
    const uint64_t capturing = site_.last_capture.Since(site_.first_capture);
    const bool is_warm_up =
        site_.last_launch.Since(site_.last_capture) > policy::kReplaysAfterWarmUp.Of(capturing);
    if (overtaken.size() < policy::kFewestMultiplyingGraphs ||
        overtaken.size() < policy::kMultiplyingIdle.Of(site_.live) ||
        site_.live < policy::kMultiplyingAlive.Of(site_.captures) || is_warm_up) {
      return std::nullopt;
    }
    return Of(Cause::kMultiplyingGraphs, overtaken, false);
  }

 private:
  void AddSite(Finding& finding, recording::StackId stack, SiteRole role) const {
    if (stack != recording::StackId{}) run_.AddSite(finding.sites, {&image_, stack}, role);
  }

  Finding Start(Cause cause, bool confirmed, uint64_t bytes, uint64_t count) const {
    Finding finding{.cause = cause,
                    .level = ConfirmedIf(confirmed),
                    .memory = Memory::kDevice,
                    .bytes = bytes,
                    .count = count,
                    .pids = {image_.header.pid},
                    .device = DeviceName(run_, image_, site_.device),
                    .burden = {.counts_regardless = true}};
    run_.AddSite(finding.sites, {&image_, site_.stack}, SiteRole::kCaptured);
    return finding;
  }

  Finding Of(Cause cause, const std::vector<OvertakenRecord>& graphs, bool confirmed) const {
    Finding finding = Start(cause, confirmed, 0, graphs.size());
    for (const OvertakenRecord& each : graphs) {
      finding.bytes += each.bytes;
      finding.burden.spans.push_back(SpanOf(image_, each.since, each.destroyed, each.bytes));
      const ProgramTime end = each.destroyed.IsSet() ? each.destroyed : image_.header.last_event;
      finding.seconds = std::max(finding.seconds, Seconds(end.Since(each.since)));
    }
    const recording::StackId block =
        std::ranges::max(graphs, {}, &OvertakenRecord::bytes).largest_block;
    AddSite(finding, block, SiteRole::kAllocated);
    finding.holders = HoldersOfStack(run_, image_, block);
    return finding;
  }

  Run& run_;
  const Recording& image_;
  const GraphSiteRecord& site_;
};

// torch.compile frees and revives its graphs' buffers on purpose, and its user cannot evict them.
bool IsCompiled(const Site& site) {
  return std::ranges::any_of(site.stack, [](const Frame& frame) {
    return known::HasOneOf(frame.file, known::kTorchCompilerFolders);
  });
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) {
  std::vector<Finding> findings;
  for (const Recording* image : inquiry.images) {
    std::map<recording::StackId, std::vector<OvertakenRecord>> overtaken;
    for (const auto& [record, tail] : image->All<OvertakenRecord>()) {
      if (record.since.IsSet()) overtaken[record.stack].push_back(record);
    }
    for (const auto& [site, tail] : image->All<GraphSiteRecord>()) {
      const SiteJudge judge(inquiry.run, *image, site);
      std::optional<Finding> idle = judge.Superseded(overtaken[site.stack]);
      if (!idle) idle = judge.Multiplying(overtaken[site.stack]);
      for (const auto& finding : {judge.Dangling(), std::move(idle), judge.PinnedPool()}) {
        if (finding && !IsCompiled(finding->sites[0])) AddOrMerge(*finding, findings);
      }
    }
  }
  std::erase_if(findings,
                [&](const Finding& finding) { return finding.bytes < inquiry.min_finding; });
  return findings;
}

}  // namespace whoholds::analysis::stale_graph
