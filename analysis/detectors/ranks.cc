#include "analysis/detectors/ranks.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "analysis/detectors/fork_copy.h"
#include "analysis/detectors/steady_growth.h"
#include "analysis/run/labels.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

struct Merged {
  Finding finding;
  std::set<std::string> hosts;
  std::set<size_t> groups;
};

// Hosts may keep the program in different folders.
auto KeyOf(const Finding& finding) {
  const Site site = finding.sites.empty() ? Site{} : finding.sites[0];
  const std::string holder =
      finding.sites.empty() && !finding.holders.empty() ? finding.holders[0] : "";
  return std::tuple(finding.kind, finding.level, finding.memory, finding.advice, holder, site.line,
                    site.function, site.file.substr(site.file.rfind('/') + 1));
}

void Merge(Finding finding, size_t group, const std::string& host, std::vector<Merged>& all) {
  const auto key = KeyOf(finding);
  const auto same = std::ranges::find_if(all, [&](const Merged& other) {
    return !other.groups.contains(group) && KeyOf(other.finding) == key;
  });
  if (same == all.end()) return all.push_back({std::move(finding), {host}, {group}});
  same->hosts.insert(host);
  same->groups.insert(group);
  Finding& kept = same->finding;
  kept.bytes += finding.bytes;
  kept.count += finding.count;
  kept.freed_by_cut += finding.freed_by_cut;
  kept.seconds = std::max(kept.seconds, finding.seconds);
  kept.at_peak |= finding.at_peak;
  for (const int64_t pid : finding.pids) AddOnce(kept.pids, pid, SIZE_MAX);
  for (const int64_t rank : finding.ranks) AddOnce(kept.ranks, rank, SIZE_MAX);
  for (std::string& file : finding.files) AddOnce(kept.files, std::move(file), 60);
}

// "0-3, 6"
std::string ListRanks(const std::vector<int64_t>& ranks) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(first == last ? absl::StrCat(ranks[first])
                                 : absl::StrCat(ranks[first], "-", ranks[last]));
  }
  return absl::StrJoin(runs, ", ");
}

void SayWhere(Merged& merged, size_t rank_count, size_t host_count) {
  Finding& finding = merged.finding;
  std::ranges::sort(finding.ranks);
  std::string where;
  if (finding.ranks.size() == rank_count && rank_count > 1) {
    where = absl::StrCat("in all ", rank_count, " ranks");
  } else if (!finding.ranks.empty()) {
    where = absl::StrCat(rank_count > 1 ? "only " : "", "in rank",
                         finding.ranks.size() > 1 ? "s " : " ", ListRanks(finding.ranks));
  } else if (host_count > 1) {
    where = merged.hosts.size() == 1 ? "only on " + *merged.hosts.begin()
                                     : "on " + Counted(merged.hosts.size(), "host");
  }
  if (!where.empty()) finding.detail += (finding.detail.empty() ? "" : ", ") + where;
}

// Mapped pages are left out, since a rank's share of them depends on who else is on its host.
uint64_t PrivatePeakOf(const std::vector<const Process*>& processes) {
  uint64_t most = 0;
  std::map<double, uint64_t> changes;  // A fall wraps round.
  for (const Process* process : processes) {
    most = std::max(most, process->peak.private_bytes);
    uint64_t held = 0;
    for (const Sample& sample : process->timeline)
      changes[sample.seconds] +=
          sample.bytes.private_bytes - std::exchange(held, sample.bytes.private_bytes);
    if (held != 0) changes[process->timeline.back().seconds + 1e-9] -= held;
  }
  uint64_t total = 0;
  for (const auto& [time, change] : changes)
    most = std::max<uint64_t>(most, std::max(static_cast<int64_t>(total += change), int64_t{0}));
  return most;
}

}  // namespace

std::vector<Finding> FindInEachRank(Graph& graph, uint64_t min_finding,
                                    absl::FunctionRef<std::vector<Finding>()> find) {
  const Trees trees(graph);
  const std::map<const Recording*, int64_t> ranks = RanksOf(graph);
  std::map<std::pair<std::optional<int64_t>, std::string>, std::vector<const Recording*>> groups;
  std::map<std::string, std::vector<const Recording*>> hosts;
  std::set<int64_t> all_ranks;
  for (const Recording* image : graph.images()) {
    const auto rank = ranks.find(image);
    groups[{rank != ranks.end() ? std::optional(rank->second) : std::nullopt, image->host}]
        .push_back(image);
    hosts[image->host].push_back(image);
    if (rank != ranks.end()) all_ranks.insert(rank->second);
  }

  const std::vector<const Recording*> everything = graph.images();
  std::vector<Merged> merged;
  size_t group = 0;
  for (const auto& [key, images] : groups) {
    graph.Narrow(images);
    ++group;
    for (auto findings : {find(), FindCopiedPages(graph, trees, min_finding),
                          FindSteadyGrowth(graph, min_finding)}) {
      for (Finding& finding : findings) {
        if (key.first) finding.ranks = {*key.first};
        Merge(std::move(finding), group, key.second, merged);
      }
    }
  }
  for (const auto& [host, images] : hosts) {
    graph.Narrow(images);
    ++group;
    for (Finding& finding : FindRepeatedLoads(graph, trees, min_finding)) {
      for (const Recording* image : images) {
        if (ranks.contains(image) && std::ranges::count(finding.pids, image->header.pid) > 0)
          AddOnce(finding.ranks, ranks.at(image), SIZE_MAX);
      }
      Merge(std::move(finding), group, host, merged);
    }
  }
  graph.Narrow(everything);

  std::vector<Finding> findings;
  for (Merged& each : merged) {
    SayWhere(each, all_ranks.size(), hosts.size());
    findings.push_back(std::move(each.finding));
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::bytes);
  return findings;
}

std::vector<RankPeak> CompareRanks(const Report& report, uint64_t min_finding) {
  std::map<std::pair<int64_t, std::string>, std::vector<const Process*>> members;
  for (const Process& process : report.processes) {
    if (process.rank) members[{*process.rank, process.host}].push_back(&process);
  }
  std::vector<RankPeak> ranks;
  std::vector<uint64_t> peaks;
  for (const auto& [key, processes] : members) {
    ranks.push_back({.rank = key.first, .host = key.second, .peak = PrivatePeakOf(processes)});
    peaks.push_back(ranks.back().peak);
  }
  if (ranks.size() < 2) return ranks;
  std::ranges::sort(peaks);
  const uint64_t usual = peaks[(peaks.size() - 1) / 2];
  for (RankPeak& rank : ranks) {
    const uint64_t gap = std::max(rank.peak, usual) - std::min(rank.peak, usual);
    if (gap < std::max(min_finding, usual / 10)) continue;
    rank.differs = absl::StrCat("its private memory peaked ", gap / kMiB, " MiB ",
                                rank.peak > usual ? "above " : "below ",
                                ranks.size() == 2 ? "the other rank's" : "the median rank's");
  }
  return ranks;
}

}  // namespace whoholds::analysis
