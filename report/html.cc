#include "report/html.h"

#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "report/embedded.h"
#include "report/text.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

// Finished markup. Plain strings reach the page only through Text, which escapes them.
struct Html {
  std::string markup;

  Html& operator+=(const Html& more) {
    markup += more.markup;
    return *this;
  }
};

Html operator+(Html left, const Html& right) { return left += right; }

Html Text(std::string_view text) { return {EscapeHtml(text)}; }

// `opening` is a tag's name and attributes, such as "td class=number".
Html Tag(const char* opening, const Html& content) {
  const std::string_view tag = opening;
  const std::string name(tag.substr(0, tag.find(' ')));
  return {absl::StrCat("<", opening, ">", content.markup, "</", name, ">")};
}

Html Tag(const char* opening, std::string_view text) { return Tag(opening, Text(text)); }

Html Lines(const char* opening, const std::vector<std::string>& lines) {
  Html html;
  for (const std::string& line : lines) html += Tag(opening, line);
  return html;
}

Html Number(std::string_view text) { return Tag("td class=number", text); }

// A heading that starts with ">" is that of a column of numbers.
Html Table(std::initializer_list<std::string_view> headings, const Html& rows) {
  Html head;
  for (const std::string_view heading : headings) {
    head +=
        heading.starts_with('>') ? Tag("th class=number", heading.substr(1)) : Tag("th", heading);
  }
  return Tag("div class=scroll", Tag("table", Tag("thead", Tag("tr", head)) + Tag("tbody", rows)));
}

Html Section(std::string_view title, const Html& content) {
  return Tag("section", Tag("h2", title) + content) + Html{"\n"};
}

Html Entry(std::string_view term, const Html& description) {
  return description.markup.empty() ? Html{} : Tag("dt", term) + Tag("dd", description);
}

Html FrameHtml(const analysis::Frame& frame) {
  std::string place = frame.file.empty() ? frame.module : frame.file;
  if (frame.line > 0) absl::StrAppend(&place, ":", frame.line);
  if (frame.inlined) place += " (inlined)";
  return Tag(
      frame.user ? "li class=user" : "li",
      Text(frame.function.empty() ? "?" : frame.function) + Tag("span class=dim", " " + place));
}

Html SiteHtml(const analysis::Site& site) {
  Html html = Tag("b class=code", DescribePlace(site));
  if (site.line > 0 && !site.function.empty())
    html += Tag("span class=dim", " in " + site.function);
  if (!site.source.empty()) html += Tag("pre", site.source);
  if (!site.stack.empty()) {
    Html frames;
    for (const analysis::Frame& frame : site.stack) frames += FrameHtml(frame);
    html += Tag("details", Tag("summary", "Stack, " + Count(site.stack.size(), "frame")) +
                               Tag("ol class=code", frames));
  }
  return Tag("div", html);
}

Html FindingHtml(const analysis::Finding& finding) {
  Html entries;
  for (const analysis::Site& site : finding.sites) entries += Entry(site.role, SiteHtml(site));
  entries += Entry("held by", Lines("div class=code", finding.holders));
  entries += Entry("cut", Text(DescribeCut(finding)));
  entries += Entry("files", Lines("div class=code", finding.files));
  entries += Entry("tensors", Lines("div class=code", finding.tensors));
  entries += Entry("processes", Text(absl::StrJoin(finding.pids, ", ")));
  entries += Entry("evidence", Text(finding.evidence));
  entries += Entry("fix", Text(finding.advice));
  const Html title =
      Text(absl::StrCat(FormatBytes(finding.bytes), " ", DescribeKind(finding), " ")) +
      Tag(finding.level == "confirmed" ? "span class='badge bad'" : "span class=badge",
          finding.level);
  return Tag("article", Tag("h3", title) + Tag("p class=dim", DescribeCircumstances(finding)) +
                            Tag("dl", entries));
}

Html PeakSection(const analysis::Peak& peak) {
  Html bar;
  for (const auto& [bytes, kind] :
       {std::pair{peak.private_bytes, "private"}, std::pair{peak.file, "file"},
        std::pair{peak.shared, "shared"}, std::pair{peak.pinned, "pinned"}}) {
    if (bytes == 0) continue;
    const double share = static_cast<double>(bytes) / static_cast<double>(peak.HostTotal());
    const std::string opening =
        absl::StrFormat("div class=%s title=%s style='width:%.2f%%'", kind, kind, 100 * share);
    bar += Tag(opening.c_str(), share >= 0.1 ? kind : "");
  }
  return Section("Peak", Tag("p class=lead", DescribePeak(peak)) + Tag("div class=bar", bar) +
                             Tag("p class=dim", FormatBytes(peak.unattributed) +
                                                    " of it is unattributed: the kernel counts it, "
                                                    "but no followed block explains it."));
}

Html FindingsSection(const std::vector<analysis::Finding>& findings, uint64_t suppressed) {
  Html html = Tag("p", "This run has " + DescribeFindingCount(findings.size(), suppressed) + ".");
  for (const analysis::Finding& finding : findings) html += FindingHtml(finding);
  return Section("Findings", html);
}

Html FilesSection(const std::vector<analysis::FileUse>& files) {
  if (files.empty()) return {};
  Html rows;
  for (const analysis::FileUse& file : files) {
    rows +=
        Tag("tr", Tag("td", Tag("div class=code", file.path) + Lines("div class=dim", file.notes)) +
                      Tag("td", file.format) + Tag("td", file.access) +
                      Number(FormatBytes(file.size)) + Number(FormatBytes(file.used)) +
                      Number(FormatBytes(file.mapped)) + Number(FormatBytes(file.copied)) +
                      Number(absl::StrFormat("%.2fx", file.peak_ratio)));
  }
  return Section(
      "Files",
      Table({"File", "Format", "Access", ">Size", ">Used", ">Mapped", ">Copied", ">Peak"}, rows) +
          Tag("p class=dim",
              "Peak is the most that was mapped and copied at once, over the bytes that were used: "
              "1x holds them once, 2x twice."));
}

Html HoldersSection(std::string_view title, const std::vector<analysis::Holder>& holders) {
  if (holders.empty()) return {};
  Html rows;
  for (const analysis::Holder& holder : holders) {
    Html where;
    for (const analysis::Site& site : holder.sites) where += SiteHtml(site);
    rows += Tag("tr", Number(FormatBytes(holder.bytes)) + Tag("td", holder.memory) +
                          Tag("td", holder.role) +
                          Number(holder.count > 0 ? absl::StrCat(holder.count) : "") +
                          Tag("td class=wide", Lines("div class=code", holder.holders) + where));
  }
  return Section(
      title, Table({">Resident", "Memory", "Role", ">Blocks", "Held by, and allocated at"}, rows));
}

Html ProcessesSection(const std::vector<analysis::Process>& processes) {
  if (processes.empty()) return {};
  Html rows;
  for (const analysis::Process& process : processes) {
    const std::string rank = process.rank ? absl::StrCat(", rank ", *process.rank) : "";
    rows +=
        Tag("tr", Number(absl::StrCat(process.pid)) +
                      Number(process.parent ? absl::StrCat(*process.parent) : "") +
                      Tag("td", process.host + rank) +
                      Tag("td class=code", DescribeCommand(process.command)) +
                      Tag("td", process.ending) + Number(FormatBytes(process.peak.HostTotal())) +
                      Number(absl::StrCat(process.blocks_seen)));
  }
  return Section("Processes",
                 Table({">Pid", ">Parent", "Host", "Command", "Ending", ">Peak", ">Blocks"}, rows));
}

Html CoverageSection(const std::vector<analysis::Coverage>& coverage) {
  Html rows;
  for (const analysis::Coverage& row : coverage) {
    const Html badge =
        row.observed ? Tag("span class='badge good'", "yes") : Tag("span class=badge", "no");
    rows += Tag("tr", Tag("td", row.what) + Tag("td", badge) + Tag("td", row.why));
  }
  return Section("What was observed", Table({"What", "Observed", "Why"}, rows));
}

}  // namespace

std::string RenderHtml(const analysis::Report& report, uint64_t suppressed) {
  const std::string command = DescribeCommand(report.command);
  Html body =
      Tag("header", Tag("h1", "whoholds") + Tag("pre", command) +
                        Tag("p class=dim", "Ended with " + DescribeExit(report.exit) + "."));
  body += report.processes.empty()
              ? Tag("p class=lead", "Nothing was recorded.")
              : PeakSection(report.peak) + FindingsSection(report.findings, suppressed);
  body += FilesSection(report.files) + HoldersSection("Largest at the peak", report.holders) +
          HoldersSection("Largest at teardown", report.teardown_holders) +
          ProcessesSection(report.processes) + CoverageSection(report.coverage);
  return absl::StrFormat(
      R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="generator" content="%s">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>whoholds: %s</title>
<style>
%s</style>
</head>
<body>
%s</body>
</html>
)",
      Generator(), EscapeHtml(command), StyleSheet(), body.markup);
}

}  // namespace whoholds::report
