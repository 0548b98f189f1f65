#include "analysis/suppressions.h"

#include <algorithm>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "analysis/run/glob.h"

namespace whoholds::analysis {
namespace {

// Undoes what editors and web pages do to plain text: byte order marks, other line endings, and
// no-break and zero-width spaces.
std::string PlainLines(std::string_view text) {
  return absl::StrReplaceAll(std::string(text), {{"\r\n", "\n"},
                                                 {"\r", "\n"},
                                                 {"\xEF\xBB\xBF", ""},
                                                 {"\xE2\x80\x8B", ""},
                                                 {"\xC2\xA0", " "}});
}

// A "#" inside a word may be part of a file's name.
std::string WithoutComment(std::string line) {
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '#' && (i == 0 || absl::ascii_isblank(line[i - 1]))) line.resize(i);
  }
  absl::StripAsciiWhitespace(&line);
  return line;
}

absl::StatusOr<Suppression> ParseRule(const std::string& line) {
  const size_t colon = line.find(':');
  if (colon == std::string::npos) {
    return absl::InvalidArgumentError(
        "has no colon: write kind:pattern, as in second_copy:load.py");
  }
  std::string kind(absl::StripAsciiWhitespace(line.substr(0, colon)));
  // The summary spells the kind "second copy".
  kind = absl::StrReplaceAll(absl::AsciiStrToLower(kind), {{" ", "_"}, {"-", "_"}});
  Suppression rule{Named<Kind>(kind), line.substr(colon + 1), line};
  absl::StripAsciiWhitespace(&rule.pattern);
  if (!rule.kind && kind != "*") {
    return absl::InvalidArgumentError(absl::StrCat("does not start with one of the kinds ",
                                                   absl::StrJoin(NamesOf(Kind{}), ", "), ", *"));
  }

  std::string& pattern = rule.pattern;
  if (pattern.size() >= 2 && pattern.front() == pattern.back() &&
      (pattern.front() == '"' || pattern.front() == '\'')) {
    pattern = pattern.substr(1, pattern.size() - 2);
  }
  if (pattern.starts_with("./")) pattern.erase(0, 2);
  if (pattern.empty()) return absl::InvalidArgumentError("has no pattern: write * to match all");
  return rule;
}

// Plain equality comes first because "run[1].py" and "operator[]" are not globs of themselves.
bool MatchesName(const std::string& pattern, const char* name) {
  return pattern == name || MatchesGlob(pattern.c_str(), name);
}

bool MatchesPath(const std::string& pattern, const std::string& path) {
  for (size_t start = 0; start < path.size(); ++start) {
    if ((start == 0 || path[start - 1] == '/') && MatchesName(pattern, &path[start])) return true;
  }
  return false;
}

bool Matches(const Suppression& rule, const Finding& finding) {
  if (rule.kind && rule.kind != finding.kind) return false;
  const auto matches_path = [&](const std::string& path) {
    return MatchesPath(rule.pattern, path);
  };
  const auto matches_site = [&](const Site& site) {
    return matches_path(site.file) || matches_path(absl::StrCat(site.file, ":", site.line)) ||
           MatchesName(rule.pattern, site.function.c_str());
  };
  return rule.pattern == "*" || std::ranges::any_of(finding.sites, matches_site) ||
         std::ranges::any_of(finding.files, matches_path);
}

}  // namespace

absl::StatusOr<std::vector<Suppression>> ParseSuppressions(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    return absl::InvalidArgumentError("it is UTF-16 or not text: save it as UTF-8");
  }
  const std::vector<std::string> lines = absl::StrSplit(PlainLines(text), '\n');
  std::vector<Suppression> rules;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string line = WithoutComment(lines[i]);
    if (line.empty()) continue;
    absl::StatusOr<Suppression> rule = ParseRule(line);
    if (!rule.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("line ", i + 1, ": '", line.substr(0, 80), "' ", rule.status().message()));
    }
    rules.push_back(*std::move(rule));
  }
  return rules;
}

std::vector<std::string> UnmatchedRules(std::span<const Suppression> rules, const Report& report) {
  std::vector<std::string> texts;
  for (const Suppression& rule : rules) {
    const auto matches = [&](const Finding& finding) { return Matches(rule, finding); };
    if (std::ranges::none_of(report.findings, matches) &&
        std::ranges::none_of(report.minor_findings, matches))
      texts.push_back(rule.text);
  }
  return texts;
}

size_t Suppress(std::span<const Suppression> rules, std::vector<Finding>& findings) {
  return std::erase_if(findings, [&](const Finding& finding) {
    return std::ranges::any_of(rules,
                               [&](const Suppression& rule) { return Matches(rule, finding); });
  });
}

}  // namespace whoholds::analysis
