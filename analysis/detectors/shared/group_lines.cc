#include "analysis/detectors/shared/group_lines.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "analysis/policy.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostGroupSites = 4;
constexpr size_t kMostGuesses = 2;

bool IsNamePart(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// "records" for "main() local loader -> .records -> [0] -> list".
std::string LastName(const std::string& path) {
  std::vector<std::string> steps = absl::StrSplit(path, " -> ");
  steps.pop_back();
  while (!steps.empty() && steps.back().ends_with(']')) steps.pop_back();
  if (steps.empty()) return "";
  const std::string& step = steps.back();
  return {std::find_if_not(step.rbegin(), step.rend(), IsNamePart).base(), step.end()};
}

// 2 if the statement adds to the name, 1 if it assigns to it, and otherwise 0.
int HowItFills(std::string line, const std::string& name) {
  absl::StripAsciiWhitespace(&line);
  const auto end = std::ranges::find_if_not(line, [](char c) { return IsNamePart(c) || c == '.'; });
  const std::string target = "." + std::string(line.begin(), end);
  const std::string rest(absl::StripLeadingAsciiWhitespace(std::string(end, line.end())));
  for (const char* method : {".append", ".extend", ".add", ".update"}) {
    if (target.ends_with("." + name + method)) return 2;
  }
  if (!target.ends_with("." + name)) return 0;
  if (rest.starts_with("+=") || (rest.starts_with('[') && absl::StrContains(rest, "] = ")))
    return 2;
  return rest.starts_with("= ") || (rest.starts_with(':') && absl::StrContains(rest, " = ")) ? 1
                                                                                             : 0;
}

std::vector<Site> SitesByName(Run& run, const std::string& name,
                              const std::vector<SourceFile>& sources) {
  if (name.empty()) return {};
  const auto fills = [&](std::string_view text) { return HowItFills(std::string(text), name) > 0; };
  std::multimap<int, Site, std::greater<>> found;
  for (const SourceFile& source : sources) {
    for (const auto& [number, text] : run.sources().QuoteMatches(source, fills)) {
      found.emplace(HowItFills(text, name), Site{.role = SiteRole::kNamed,
                                                 .file = source.path,
                                                 .line = number,
                                                 .source = run.with_source() ? text : ""});
    }
  }
  std::vector<Site> sites;
  for (auto& [how, site] : found) {
    if (sites.size() < kMostGuesses) sites.push_back(std::move(site));
  }
  return sites;
}

}  // namespace

bool IsFromImport(Run& run, const Recording& image, const recording::GroupLines& lines) {
  if (lines.container != recording::StackId{})
    return run.LineOf({&image, lines.container}).importing;
  uint64_t pages = 0;
  for (const auto& share : lines.arenas) {
    const Line& line = run.LineOf({&image, share.stack});
    if (line.importing) pages += share.pages;
  }
  return pages > policy::kMadeByImports.Of(lines.sampled_pages);
}

std::vector<Site> SitesOfGroup(Run& run, const Recording& image, const recording::GroupLines& lines,
                               const std::string& path, const std::vector<SourceFile>& sources) {
  std::map<LineKey, std::pair<uint64_t, recording::StackId>> by_line;
  for (const auto& [stack, pages] : lines.arenas) {
    const Line& line = run.LineOf({&image, stack});
    if (pages == 0 || !line.user || line.importing) continue;
    by_line.try_emplace(line.Key(), 0, stack).first->second.first += pages;
  }
  std::multimap<uint64_t, recording::StackId, std::greater<>> largest;
  for (const auto& [key, line] : by_line) largest.insert(line);

  std::vector<Site> sites;
  if (lines.container != recording::StackId{})
    run.AddSite(sites, {&image, lines.container}, SiteRole::kAllocated);
  for (const auto& [pages, stack] : largest) {
    if (pages >= policy::kMadeByLine.Of(lines.sampled_pages) && sites.size() < kMostGroupSites)
      run.AddSite(sites, {&image, stack}, SiteRole::kAllocated);
  }
  return !sites.empty() ? sites : SitesByName(run, LastName(path), sources);
}

}  // namespace whoholds::analysis
