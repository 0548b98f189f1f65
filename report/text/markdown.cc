#include "report/text/markdown.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "report/account_words.h"
#include "report/text/summary.h"
#include "report/text/text.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

// GitHub refuses a comment of more than 65536 characters.
constexpr size_t kMostInTable = 10;
constexpr size_t kLongestFolded = 40'000;

// Longer than any row of backticks in the text.
std::string FenceFor(const std::string& text, size_t least) {
  std::string fence(least, '`');
  while (absl::StrContains(text, fence)) fence += '`';
  return fence;
}

void AddFindingsTable(std::string& out, const std::vector<analysis::Finding>& findings) {
  if (findings.empty()) return;
  out += "\n| Finding | Size | Saves | Line | Held by |\n|---|--:|--:|---|---|\n";
  for (size_t i = 0; i < std::min(findings.size(), kMostInTable); ++i) {
    const analysis::Finding& finding = findings[i];
    absl::StrAppendFormat(&out, "| %s, %s | %s | %s | %s | %s |\n", DescribeKind(finding),
                          NameOf(finding.level), FormatBytes(finding.bytes),
                          FormatBytes(finding.saving.bytes),
                          CodeSpan(finding.sites.empty() ? "" : DescribePlace(finding.sites[0])),
                          CodeSpan(finding.holders.empty() ? "" : finding.holders[0]));
  }
}

void AddAccountTable(std::string& out, const std::string& heading,
                     const std::vector<analysis::AccountRow>& account) {
  std::vector<JoinedRow> rows = JoinAccount(account);
  if (rows.empty()) return;
  absl::StrAppend(&out, "\n| Size | ", heading, " | Where |\n|--:|---|---|\n");
  uint64_t rest = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i >= kMostInTable || rows[i].bytes < rows[0].bytes / 100) {
      rest += rows[i].bytes;
      continue;
    }
    absl::StrAppendFormat(&out, "| %s | %s | %s |\n", FormatBytes(rows[i].bytes),
                          CodeSpan(rows[i].title), CodeSpan(rows[i].whereabouts));
  }
  if (rest > 0) absl::StrAppend(&out, "| ", FormatBytes(rest), " | in smaller rows | |\n");
}

}  // namespace

std::string CodeSpan(const std::string& text) {
  if (text.empty()) return "";
  // A table splits its rows before it reads code spans, at each bar with no backslash before it.
  const std::string safe = absl::StrReplaceAll(Printable(text), {{"\\|", "\\ \\|"}, {"|", "\\|"}});
  const std::string fence = FenceFor(safe, 1);
  const char* space = fence.size() > 1 ? " " : "";
  return absl::StrCat(fence, space, safe, space, fence);
}

std::string FoldedText(const std::string& title, const std::string& lines) {
  const std::string text = lines.size() <= kLongestFolded
                               ? lines
                               : lines.substr(0, lines.rfind('\n', kLongestFolded) + 1) + "...\n";
  const std::string fence = FenceFor(text, 3);
  return absl::StrCat("\n<details><summary>", title, "</summary>\n\n", fence, "text\n", text, fence,
                      "\n\n</details>\n");
}

std::string RenderMarkdown(const analysis::Report& report, uint64_t suppressed) {
  std::string out =
      report.processes.empty()
          ? "**whoholds: nothing was recorded**\n"
          : absl::StrCat("**whoholds: peak ", FormatBytes(report.peak.HostTotal()), "; ",
                         DescribeFindingCount(report.findings.size(), suppressed), "**\n");
  if (report.exit.signal || report.exit.code.value_or(0) != 0)
    absl::StrAppend(&out, "\nThe program ended with ", DescribeExit(report.exit), ".\n");
  if (report.out_of_memory) out += "\nA GPU ran out of memory: see the summary below.\n";
  if (!report.blind_spots.empty())
    out += "\nSome of the run was not observed: see the end of the summary below.\n";
  AddFindingsTable(out, report.findings);
  AddAccountTable(out, "At the peak", report.account);
  const auto fullest = std::ranges::max_element(report.devices, {}, &analysis::Device::peak);
  if (fullest != report.devices.end())
    AddAccountTable(out, "At the peak of " + CodeSpan(fullest->name), fullest->account);
  return out +
         FoldedText("The summary, with evidence and fixes", RenderSummary(report, suppressed, ""));
}

}  // namespace whoholds::report
