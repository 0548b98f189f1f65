#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "report/account_words.h"
#include "report/diff.h"
#include "report/text/markdown.h"
#include "report/text/text.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

using analysis::Paired;
using analysis::Status;
using Row = std::vector<std::string>;

constexpr size_t kMostChangedFiles = 8;
constexpr size_t kMostChangedRows = 8;

void AddDiffLine(std::string& out, const std::string& line) {
  absl::StrAppend(&out, absl::StripTrailingAsciiWhitespace(Printable(line)), "\n");
}

// The first row is the heading. A table with no other is left out.
void AddTable(std::string& out, const std::vector<Row>& rows) {
  if (rows.size() < 2) return;
  std::vector<int> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], static_cast<int>(row[i].size()));
    }
  }
  out += "\n";
  for (const Row& row : rows) {
    std::string line = absl::StrFormat("%-*s", widths[0], row[0]);
    for (size_t i = 1; i < row.size(); ++i)
      absl::StrAppendFormat(&line, "   %*s", widths[i], row[i]);
    AddDiffLine(out, line);
  }
}

// "2 -> 4", with "none" for a side that is missing.
template <typename T, typename Show>
std::string Arrow(const Paired<T>& pair, Show show) {
  return absl::StrCat(pair.before ? show(*pair.before) : "none", " -> ",
                      pair.after ? show(*pair.after) : "none");
}

std::string Headline(const Diff& diff) {
  const uint64_t before = diff.before.report.peak.HostTotal();
  const uint64_t after = diff.after.report.peak.HostTotal();
  std::vector<std::string> counts;
  for (const Status status :
       {Status::kFixed, Status::kNew, Status::kGrown, Status::kShrunk, Status::kUnchanged}) {
    const auto count =
        std::ranges::count(diff.comparison.findings, status, &analysis::FindingChange::status);
    if (count > 0) counts.push_back(absl::StrCat(count, " ", NameOf(status)));
  }
  return absl::StrFormat(
      "whoholds diff: peak %s -> %s (%s); %s", FormatBytes(before), FormatBytes(after),
      Signed(analysis::Change(before, after)),
      counts.empty() ? "no findings in either run" : "findings: " + absl::StrJoin(counts, ", "));
}

void AddChangedFinding(std::string& out, const analysis::FindingChange& change) {
  const analysis::Finding& finding = change.Latest();
  const bool in_both = change.before && change.after;
  std::string size = FormatBytes(finding.bytes);
  if (in_both && change.status != Status::kUnchanged) {
    size = Arrow(change, [](const analysis::Finding& each) { return FormatBytes(each.bytes); });
  }
  std::string level = finding.level == analysis::Level::kConfirmed ? "" : NameOf(finding.level);
  if (in_both && change.before->level != finding.level)
    level = absl::StrCat("now ", NameOf(finding.level));
  AddDiffLine(out, absl::StrFormat("%-9s  %s  %s  %s", NameOf(change.status), DescribeKind(finding),
                                   size, level));
  if (!finding.sites.empty()) {
    std::string place = DescribePlace(finding.sites[0]);
    if (in_both && !change.before->sites.empty()) {
      const std::string was = DescribePlace(change.before->sites[0]);
      if (was != place) absl::StrAppend(&place, " (was ", was, ")");
    }
    AddDiffLine(out, absl::StrFormat("%11s%s  %s", "", place, finding.sites[0].source));
  }
  if (change.status == Status::kNew && !finding.holders.empty()) {
    AddDiffLine(out, absl::StrFormat("%11sheld by %s", "", finding.holders[0]));
  }
}

std::vector<Row> PeakRows(const Diff& diff) {
  using analysis::Peak;
  std::vector<Row> rows = {{"Peak", "before", "after", "change"}};
  const auto add = [&](const std::string& name, uint64_t before, uint64_t after) {
    if (before == 0 && after == 0) return;
    rows.push_back(
        {name, FormatBytes(before), FormatBytes(after), Signed(analysis::Change(before, after))});
  };
  for (const auto& [name, kind] :
       {std::pair{"private", &Peak::private_bytes}, std::pair{"file-backed", &Peak::file},
        std::pair{"shared", &Peak::shared}, std::pair{"pinned", &Peak::pinned},
        std::pair{"on devices", &Peak::device}}) {
    add(name, diff.before.report.peak.*kind, diff.after.report.peak.*kind);
  }
  for (const Paired<analysis::Device>& device : diff.comparison.devices) {
    add("  " + device.Latest().name, device.before ? device.before->peak : 0,
        device.after ? device.after->peak : 0);
  }
  return rows;
}

// Those that are large beside the peak, or beside its change.
std::vector<AccountChange> NotableChanges(const Diff& diff) {
  const uint64_t before = diff.before.report.peak.HostTotal();
  const uint64_t after = diff.after.report.peak.HostTotal();
  const uint64_t change = std::max(before, after) - std::min(before, after);
  const uint64_t least = std::min(std::max(before, after) / 50, std::max(change / 8, 2 * kMiB));
  std::vector<AccountChange> changes = CompareAccounts(diff.before.report, diff.after.report);
  std::erase_if(changes, [&](const AccountChange& row) {
    return std::max(row.before, row.after) - std::min(row.before, row.after) <= least;
  });
  changes.resize(std::min(changes.size(), kMostChangedRows));
  return changes;
}

std::vector<Row> ProcessRows(const Diff& diff) {
  using analysis::ProcessGroup;
  using analysis::Usage;
  std::vector<Row> rows = {{"Process", "at once", "RSS each", "USS each", "PSS each"}};
  for (const Paired<ProcessGroup>& group : diff.comparison.processes) {
    Row& row = rows.emplace_back(Row{group.Latest().label});
    row.push_back(Arrow(group, [](const ProcessGroup& each) { return absl::StrCat(each.count); }));
    for (const auto figure : {&Usage::rss, &Usage::uss, &Usage::pss}) {
      row.push_back(Arrow(group, [&](const ProcessGroup& each) {
        return each.each.*figure > 0 ? FormatBytes(each.each.*figure) : "?";
      }));
    }
  }
  return rows;
}

std::vector<Row> FileRows(const Diff& diff) {
  using analysis::FileUse;
  std::vector<Row> rows = {{"File", "mapped", "copied", "peak"}};
  const FileNames names(diff.comparison.files);
  for (const Paired<FileUse>& file : diff.comparison.files) {
    if (rows.size() > kMostChangedFiles) {
      rows.push_back({Count(diff.comparison.files.size() - kMostChangedFiles, "more file")});
      break;
    }
    rows.push_back({names.Of(file.Latest().path),
                    Arrow(file, [](const FileUse& each) { return FormatBytes(each.mapped); }),
                    Arrow(file, [](const FileUse& each) { return FormatBytes(each.copied); }),
                    Arrow(file, [](const FileUse& each) {
                      return absl::StrFormat("%.2fx", each.peak_ratio);
                    })});
  }
  return rows;
}

}  // namespace

// The title comes last, since it may be long.
std::string RenderAccountChanges(const Diff& diff) {
  std::string out;
  const auto add_row = [&](const auto&... cells) {
    AddDiffLine(out, absl::StrFormat("%9s  %9s  %10s  %s", cells...));
  };
  for (const auto& [title, before, after] : NotableChanges(diff)) {
    if (out.empty()) add_row("before", "after", "change", "At the peak");
    add_row(FormatBytes(before), FormatBytes(after), Signed(analysis::Change(before, after)),
            title);
  }
  return out;
}

std::string RenderDiffMarkdown(const Diff& diff) {
  constexpr size_t kMostFindings = 20;
  std::string out = "**" + Headline(diff) + "**\n";
  for (const std::string& caveat : diff.comparison.caveats)
    absl::StrAppend(&out, "\n", CodeSpan(caveat), "\n");
  const std::span findings = diff.comparison.findings;
  if (!findings.empty()) out += "\n| | Finding | Size | Line |\n|---|---|--:|---|\n";
  for (const analysis::FindingChange& change :
       findings.first(std::min(findings.size(), kMostFindings))) {
    const analysis::Finding& finding = change.Latest();
    absl::StrAppendFormat(
        &out, "| %s | %s, %s | %s | %s |\n", NameOf(change.status), DescribeKind(finding),
        NameOf(finding.level),
        Arrow(change, [](const analysis::Finding& each) { return FormatBytes(each.bytes); }),
        CodeSpan(finding.sites.empty() ? "" : DescribePlace(finding.sites[0])));
  }
  const std::vector<AccountChange> rows = NotableChanges(diff);
  if (!rows.empty()) out += "\n| Before | After | Change | At the peak |\n|--:|--:|--:|---|\n";
  for (const auto& [title, before, after] : rows) {
    absl::StrAppendFormat(&out, "| %s | %s | %s | %s |\n", FormatBytes(before), FormatBytes(after),
                          Signed(analysis::Change(before, after)), CodeSpan(title));
  }
  return out + FoldedText("The whole comparison", RenderDiffText(diff));
}

std::string RenderDiffText(const Diff& diff) {
  const analysis::Comparison& comparison = diff.comparison;
  std::string out;
  AddDiffLine(out, Headline(diff));
  if (comparison.predicted_saving > 0) {
    const int64_t change =
        analysis::Change(diff.before.report.peak.HostTotal(), diff.after.report.peak.HostTotal());
    AddDiffLine(out, absl::StrCat("The fixes were predicted to change the peak by -",
                                  FormatBytes(comparison.predicted_saving), ", and it changed by ",
                                  Signed(change), "."));
  }
  for (const std::string& caveat : comparison.caveats) AddDiffLine(out, caveat);
  if (!comparison.findings.empty()) out += "\n";
  for (const analysis::FindingChange& change : comparison.findings) AddChangedFinding(out, change);
  if (const std::string rows = RenderAccountChanges(diff); !rows.empty()) out += "\n" + rows;
  AddTable(out, PeakRows(diff));
  if (diff.before.report.processes.size() > 1 || diff.after.report.processes.size() > 1) {
    AddTable(out, ProcessRows(diff));
  }
  if (const auto& cost = comparison.process_cost) {
    AddDiffLine(out, absl::StrFormat("One more %s changes the peak by %s.", cost->label,
                                     Signed(cost->bytes)));
  }
  AddTable(out, FileRows(diff));
  return out;
}

}  // namespace whoholds::report
