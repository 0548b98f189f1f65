#include "analysis/diff/finding_match.h"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <string>
#include <tuple>

#include "absl/strings/ascii.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/policy.h"

namespace whoholds::analysis {
namespace {

// What is compared of a finding. An empty text is unknown, and neither equal nor different.
struct Traits {
  std::string file;  // Without its folder, since the two runs may be of two checkouts.
  std::string function;
  int line = 0;
  std::string code;
  std::set<std::string> holders;
};

// Without spaces or a Python comment, so that reformatting changes nothing.
std::string CodeOf(const std::string& source) {
  std::string code = source.substr(0, source.find("  #"));
  std::erase_if(code, absl::ascii_isspace);
  return code;
}

Traits TraitsOf(const Finding& finding) {
  Traits traits;
  if (!finding.sites.empty()) {
    const Site& site = finding.sites[0];
    traits = {site.file.substr(site.file.rfind('/') + 1), site.function, site.line,
              CodeOf(site.source)};
  }
  for (const std::string& holder : finding.holders) {
    traits.holders.insert(WithoutIndices(holder));
    if (finding.kind == Kind::kSecondCopy) break;  // Two different copies may have one original.
  }
  return traits;
}

// Zero if they are not the same fault.
int Likeness(const Traits& a, const Traits& b) {
  const bool file = a.file == b.file;
  const bool function = a.function == b.function;
  const bool line = a.line == b.line;
  const bool code = !a.code.empty() && a.code == b.code;
  const bool holder =
      std::ranges::any_of(a.holders, [&](const std::string& h) { return b.holders.contains(h); });
  const bool code_differs = !code && !a.code.empty() && !b.code.empty();
  const bool holder_differs = !holder && !a.holders.empty() && !b.holders.empty();

  const bool moved =
      code && (holder || (file && function) || ((file || function) && !holder_differs));
  const bool edited = file && function && (holder || (!holder_differs && (line || !code_differs)));
  if (!moved && !edited) return 0;
  return (code ? 8 : 0) + (holder ? 4 : 0) + (function ? 2 : 0) + (file ? 1 : 0);
}

// In steps as large as the noise between runs, so that noise leaves a tie to the next test.
uint64_t SizeGap(uint64_t a, uint64_t b) {
  const auto [less, more] = std::minmax(a, b);
  return (more - less) / (policy::kRunToRunNoise.Of(more) + 1);
}

// For each finding, how many of its kind come before it in its function. That survives a move.
std::vector<int> PlacesOf(const std::vector<Finding>& findings, const std::vector<Traits>& traits) {
  std::vector<int> places(findings.size());
  for (size_t i = 0; i < findings.size(); ++i) {
    for (size_t j = 0; j < findings.size(); ++j) {
      const bool is_earlier = traits[j].line < traits[i].line && traits[j].file == traits[i].file &&
                              traits[j].function == traits[i].function &&
                              findings[j].kind == findings[i].kind;
      places[i] += is_earlier ? 1 : 0;
    }
  }
  return places;
}

}  // namespace

std::vector<Paired<Finding>> MatchFindings(const std::vector<Finding>& before,
                                           const std::vector<Finding>& after) {
  std::vector<Traits> olds(before.size());
  std::vector<Traits> news(after.size());
  std::ranges::transform(before, olds.begin(), TraitsOf);
  std::ranges::transform(after, news.begin(), TraitsOf);
  const std::vector<int> old_places = PlacesOf(before, olds);
  const std::vector<int> new_places = PlacesOf(after, news);

  // The likeliest first.
  std::vector<std::tuple<int, uint64_t, int, size_t, size_t>> candidates;
  for (size_t i = 0; i < before.size(); ++i) {
    for (size_t j = 0; j < after.size(); ++j) {
      if (before[i].kind != after[j].kind || before[i].memory != after[j].memory) continue;
      if (const int likeness = Likeness(olds[i], news[j]); likeness > 0) {
        candidates.emplace_back(-likeness, SizeGap(before[i].bytes, after[j].bytes),
                                std::abs(old_places[i] - new_places[j]), i, j);
      }
    }
  }
  std::ranges::sort(candidates);

  std::vector<Paired<Finding>> pairs;
  pairs.reserve(before.size());
  for (const Finding& finding : before) pairs.push_back({finding, std::nullopt});
  std::vector<bool> matched(after.size());
  for (const auto& [likeness, size_gap, place_gap, i, j] : candidates) {
    if (pairs[i].after || matched[j]) continue;
    pairs[i].after = after[j];
    matched[j] = true;
  }
  for (size_t j = 0; j < after.size(); ++j) {
    if (!matched[j]) pairs.push_back({std::nullopt, after[j]});
  }
  return pairs;
}

}  // namespace whoholds::analysis
