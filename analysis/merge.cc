#include "analysis/merge.h"

#include <algorithm>
#include <string_view>
#include <tuple>

#include "analysis/run/paths.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostMergedFiles = 60;

// Hosts may keep the program in different folders, so only a file's name counts. Without a line the
// function stands in for it, and without a site the holder does.
std::tuple<std::string_view, int, std::string_view> PlaceOf(const Finding& finding) {
  if (finding.sites.empty())
    return {"", 0, finding.holders.empty() ? std::string_view() : finding.holders[0]};
  const Site& site = finding.sites[0];
  return {BaseName(site.file), site.line, site.line == 0 ? site.function : std::string_view()};
}

}  // namespace

bool IsSameFault(const Finding& a, const Finding& b) {
  return a.cause == b.cause && a.level == b.level && a.memory == b.memory &&
         PlaceOf(a) == PlaceOf(b);
}

void Merge(const Finding& finding, Finding& into) {
  into.bytes += finding.bytes;
  into.total_bytes += finding.total_bytes;
  Burden& burden = into.burden;
  std::ranges::copy(finding.burden.spans, std::back_inserter(burden.spans));
  burden.share_of_run = std::max(burden.share_of_run, finding.burden.share_of_run);
  burden.lasts_to_end |= finding.burden.lasts_to_end;
  burden.counts_regardless |= finding.burden.counts_regardless;
  burden.stacks.insert(finding.burden.stacks.begin(), finding.burden.stacks.end());
  burden.originals.insert(finding.burden.originals.begin(), finding.burden.originals.end());
  into.count += finding.count;
  into.facts.merged_count += finding.count;
  into.freed_by_cut += finding.freed_by_cut;
  into.seconds = std::max(into.seconds, finding.seconds);
  into.at_peak |= finding.at_peak;
  // Its bytes are then weighed against all the GPUs together.
  if (into.device != finding.device) into.device.clear();
  for (const int64_t pid : finding.pids) AddOnce(into.pids, pid, SIZE_MAX);
  for (const int64_t rank : finding.ranks) AddOnce(into.ranks, rank, SIZE_MAX);
  for (const std::string& file : finding.files) AddOnce(into.files, file, kMostMergedFiles);
}

void AddOrMerge(Finding finding, std::vector<Finding>& findings) {
  const auto same = std::ranges::find_if(
      findings, [&](const Finding& other) { return IsSameFault(finding, other); });
  if (same == findings.end()) return findings.push_back(std::move(finding));
  Merge(finding, *same);
}

}  // namespace whoholds::analysis
