#include "analysis/detect.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <string>

#include "analysis/merge.h"
#include "analysis/run/device_names.h"
#include "analysis/run/device_sites.h"
#include "analysis/run/labels.h"
#include "analysis/tables/scopes.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

// The processes that detectors judge together: those of one rank, or of one host.
struct Party {
  Detector::Scope scope;
  std::optional<int64_t> rank;
  std::string host;

  friend auto operator<=>(const Party&, const Party&) = default;
};

// A finding, and the parties that have it.
struct Shared {
  Finding finding;
  std::set<Party> parties;
};

// Detectors that serve all kinds of memory know only that it is some device's.
std::string DeviceOf(Inquiry& inquiry, const Finding& finding) {
  for (const Recording* image : inquiry.images) {
    if (std::ranges::count(finding.pids, image->header.pid) == 0) continue;
    for (const recording::DeviceSiteRecord& site : DeviceSites(*image)) {
      const Line& line = inquiry.run.LineOf({image, site.stack});
      if (site.device != recording::kHost &&
          std::ranges::any_of(finding.sites, [&](const Site& each) {
            return each.file == line.file && each.line == line.line;
          })) {
        return DeviceName(inquiry.run, *image, site.device);
      }
    }
  }
  return "";
}

std::vector<Finding> FindingsOf(const Detector& detector, Inquiry& inquiry) {
  std::vector<Finding> findings = detector.find(inquiry);
  for (Finding& finding : findings) {
    finding.kind = detector.kind;
    if (finding.memory == Memory::kDevice && finding.device.empty())
      finding.device = DeviceOf(inquiry, finding);
    AddNames(finding);
    if (finding.kind == Kind::kSecondCopy) continue;
    for (const auto& stack : finding.burden.stacks) {
      uint64_t& most = inquiry.claimed_stacks[stack];
      most = std::max({most, finding.bytes, finding.total_bytes});
    }
  }
  return findings;
}

std::vector<Finding> FindingsOf(const Party& party, Inquiry& inquiry,
                                const std::map<const Recording*, int64_t>& ranks) {
  std::vector<Finding> findings;
  for (const Detector& detector : Detectors()) {
    if (detector.scope == party.scope)
      std::ranges::move(FindingsOf(detector, inquiry), std::back_inserter(findings));
  }
  for (Finding& finding : findings) {
    for (const Recording* image : inquiry.images) {
      if (ranks.contains(image) && std::ranges::count(finding.pids, image->header.pid) > 0)
        AddOnce(finding.ranks, ranks.at(image), SIZE_MAX);
    }
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::bytes);
  return findings;
}

// Two findings of one party stay apart, since their detector told them apart.
void AddShared(Finding finding, const Party& party, std::vector<Shared>& all) {
  const auto same = std::ranges::find_if(all, [&](const Shared& other) {
    return !other.parties.contains(party) && IsSameFault(other.finding, finding);
  });
  if (same == all.end()) return all.push_back({std::move(finding), {party}});
  same->parties.insert(party);
  Merge(finding, same->finding);
}

}  // namespace

const std::vector<Detector>& Detectors() {
  using enum Cause;
#define WHOHOLDS_ROW(name, kind, scope, ...) \
  {#name, Kind::kind, Detector::Scope::scope, name::Find, {__VA_ARGS__}},
  static const std::vector<Detector> kDetectors = {WHOHOLDS_DETECTORS(WHOHOLDS_ROW)};
#undef WHOHOLDS_ROW
  return kDetectors;
}

std::vector<Finding> Detect(Run& run, uint64_t min_finding) {
  const Trees trees(run);
  const std::map<const Recording*, int64_t> ranks = RanksOf(run);
  std::map<Party, std::vector<const Recording*>> parties;
  std::set<int64_t> job_ranks;
  std::set<std::string> job_hosts;
  for (const Recording* image : run.images()) {
    const auto rank = ranks.contains(image) ? std::optional(ranks.at(image)) : std::nullopt;
    parties[{Detector::Scope::kRank, rank, image->host}].push_back(image);
    parties[{Detector::Scope::kHost, std::nullopt, image->host}].push_back(image);
    if (rank) job_ranks.insert(*rank);
    job_hosts.insert(image->host);
  }

  std::vector<Shared> all;
  for (const auto& [party, images] : parties) {
    Inquiry inquiry{.run = run, .trees = trees, .images = images, .min_finding = min_finding};
    for (Finding& finding : FindingsOf(party, inquiry, ranks))
      AddShared(std::move(finding), party, all);
  }

  std::vector<Finding> findings;
  for (auto& [finding, finders] : all) {
    std::ranges::sort(finding.ranks);
    for (const Party& party : finders) AddOnce(finding.facts.hosts, party.host, SIZE_MAX);
    finding.facts.job_ranks = job_ranks.size();
    finding.facts.job_hosts = job_hosts.size();
    findings.push_back(std::move(finding));
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::bytes);
  return findings;
}

std::vector<Finding> DetectWith(FindFunction* find, Inquiry& inquiry) {
  std::vector<Finding> findings =
      FindingsOf(*std::ranges::find(Detectors(), find, &Detector::find), inquiry);
  for (Finding& finding : findings) finding.is_proven = finding.level == Level::kConfirmed;
  return findings;
}

}  // namespace whoholds::analysis
