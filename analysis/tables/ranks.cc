#include "analysis/tables/ranks.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "analysis/policy.h"

namespace whoholds::analysis {
namespace {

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
    if (gap < std::max(min_finding, policy::kRankStandsOut.Of(usual))) continue;
    rank.differs = absl::StrCat("its private memory peaked ", gap / kMiB, " MiB ",
                                rank.peak > usual ? "above " : "below ",
                                ranks.size() == 2 ? "the other rank's" : "the median rank's");
  }
  return ranks;
}

}  // namespace whoholds::analysis
