#include "report/text/live_screen.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "report/text/summary.h"
#include "report/text/text.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

using Look = ScreenLine::Look;

// Where the character with that number begins, or the text's size.
size_t OffsetOfCharacter(const std::string& text, size_t number) {
  for (size_t at = 0; at < text.size(); ++at) {
    if ((static_cast<unsigned char>(text[at]) & 0xC0U) != 0x80 && number-- == 0) return at;
  }
  return text.size();
}

class Page {
 public:
  explicit Page(Screen screen) : screen_(screen) {}

  void Add(const std::string& text, Look look = Look::kPlain) {
    std::string line = Printable(text);
    absl::StripTrailingAsciiWhitespace(&line);
    if (OffsetOfCharacter(line, screen_.width) < line.size())
      line = line.substr(0, OffsetOfCharacter(line, SaturatingSub(screen_.width, 3))) + "...";
    lines_.push_back({std::move(line), look});
  }

  // It breaks at a space where it can.
  void AddWrapped(const std::string& lead, const std::string& text) {
    const size_t room = std::max<size_t>(SaturatingSub(screen_.width, lead.size()), 1);
    std::string rest = Printable(text);
    for (std::string start = lead; !rest.empty(); start.assign(lead.size(), ' ')) {
      size_t end = OffsetOfCharacter(rest, room);
      if (const size_t space = rest.rfind(' ', end);
          end < rest.size() && space - 1 < end && space > end / 2)
        end = space;
      lines_.push_back({start + rest.substr(0, end)});
      rest.erase(0, rest.find_first_not_of(' ', end));
    }
  }

  size_t size() const { return lines_.size(); }
  std::vector<ScreenLine> Finish() { return std::move(lines_); }

 private:
  Screen screen_;
  std::vector<ScreenLine> lines_;
};

std::string DescribeTime(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  return whole < 3600 ? absl::StrFormat("%d:%02d", whole / 60, whole % 60)
                      : absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

// The most in each of so many equal stretches of the run.
std::vector<uint64_t> ColumnsOf(const LiveView::Pool& pool, double seconds, size_t count) {
  std::vector<uint64_t> columns;
  uint64_t level = 0;
  auto next = pool.course.begin();
  for (size_t i = 1; i <= count; ++i) {
    const double end = seconds * static_cast<double>(i) / static_cast<double>(count);
    std::optional<uint64_t> most;
    for (; next != pool.course.end() && (next->first <= end || i == count); ++next)
      most = std::max(most.value_or(0), level = next->second);
    columns.push_back(most.value_or(level));
  }
  return columns;
}

// From zero to the peak. A chart of one line shares that with its figures.
void AddChart(Page& page, const LiveView& view, const LiveView::Pool& pool, Screen screen,
              size_t height) {
  constexpr std::array kBlocks = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::array kPlain = {" ", "_", "_", ".", ".", ":", ":", "#", "#"};
  constexpr size_t kSteps = kBlocks.size() - 1;
  const std::string figures = absl::StrFormat(
      "%-7s %s", pool.name,
      (view.is_running ? FormatBytes(pool.now) + " now, " : "") + "peak " + FormatBytes(pool.peak));
  const std::string lead = height == 1 ? absl::StrFormat("%-38s", figures) : "";
  if (height > 1) page.Add(figures);
  const std::vector<uint64_t> columns =
      ColumnsOf(pool, view.seconds, SaturatingSub(screen.width, lead.size()));
  const size_t rows = std::max<size_t>(height - 1, 1);
  const uint64_t step = (pool.peak / (rows * kSteps)) + 1;
  for (size_t row = rows; row-- > 0;) {
    std::string line = lead;
    for (const uint64_t bytes : columns) {
      const size_t filled =
          std::min(SaturatingSub((bytes + step - 1) / step, row * kSteps), uint64_t{kSteps});
      line += (screen.has_unicode ? kBlocks : kPlain)[filled];
    }
    page.Add(line, height > 1 ? Look::kChart : Look::kPlain);
  }
}

// Who holds it says most, so on a narrow screen that comes first.
std::string DescribeRow(const LiveView::Row& row) {
  const std::string pool = row.pool.empty() ? "" : row.pool + ": ";
  if (row.whereabouts.starts_with("held by "))
    return absl::StrCat(pool, row.whereabouts.substr(8), ": ", row.title);
  return absl::StrCat(pool, row.title, row.whereabouts.empty() ? "" : ": ", row.whereabouts);
}

std::string DescribeInShort(const analysis::Finding& finding) {
  return absl::StrFormat("%9s  %s, %s: %s  %s", FormatBytes(finding.bytes), DescribeKind(finding),
                         NameOf(finding.level),
                         finding.sites.empty() ? "" : DescribePlace(finding.sites[0]),
                         finding.holders.empty() ? "" : finding.holders[0]);
}

// The first of `count` items to show, so that the chosen one is among them.
size_t FirstShown(size_t chosen, size_t count, size_t shown) {
  return chosen < count ? SaturatingSub(chosen + 1, shown) : 0;
}

void AddStack(Page& page, const analysis::Site& site) {
  page.Add("");
  page.Add(absl::StrCat("Stack of ", DescribePlace(site), ", innermost first"), Look::kHeading);
  for (const analysis::Frame& frame : site.stack) {
    const std::string place = frame.line > 0
                                  ? DescribePlace({.file = frame.file, .line = frame.line})
                                  : BaseName(frame.module);
    page.Add(absl::StrFormat("%c %-28s %s", frame.user ? '*' : ' ', place, frame.function));
  }
}

}  // namespace

std::vector<ScreenLine> LayOutOverview(const LiveView& view, Screen screen,
                                       std::optional<size_t> choice) {
  Page page(screen);
  page.Add(absl::StrCat("whoholds top  ", view.is_running ? "" : "ended after ",
                        DescribeTime(view.seconds), "  ", view.command),
           Look::kHeading);
  // A third for the charts, of which the RAM's gets what is over.
  const size_t for_charts = std::max<size_t>(screen.height / 3, 2) - 1;
  const size_t pools = std::min(view.pools.size(), std::max(for_charts, screen.height / 2 - 3));
  const size_t each = std::max<size_t>(
      std::min<size_t>(for_charts, 4 + (screen.height / 8)) / std::max<size_t>(pools, 1), 1);
  for (size_t i = 0; i < pools; ++i)
    AddChart(page, view, view.pools[i], screen, each < 3 ? 1 : each);

  const size_t last_lines = (choice ? 1 : 0) + (view.notice.empty() ? 0 : 1);
  size_t room = SaturatingSub(screen.height, page.size() + last_lines + 2);  // Two headings.
  const size_t findings = std::min(view.findings.size(), std::max<size_t>(room / 4, 1));
  const size_t processes =
      view.processes.size() < 2 ? 0 : std::min(view.processes.size(), room / 4);
  room = SaturatingSub(room, findings + processes + (processes > 0 ? 1 : 0));
  const size_t rows = std::min(view.rows.size(), room);
  const size_t chosen = choice.value_or(SIZE_MAX);
  const auto add_choice = [&](size_t number, const std::string& text, Look look) {
    page.Add((number == chosen ? ">" : " ") + text, number == chosen ? Look::kChosen : look);
  };

  page.Add(absl::StrFormat(" %9s %10s  %s", "size", view.is_running ? "a minute" : "",
                           view.is_running ? "where it is now" : "where it was at the peak"),
           Look::kHeading);
  const size_t first_row = FirstShown(chosen, view.rows.size(), rows);
  for (size_t i = first_row; i < first_row + rows; ++i) {
    const LiveView::Row& row = view.rows[i];
    add_choice(i,
               absl::StrFormat("%9s %10s  %s", FormatBytes(row.bytes),
                               row.per_minute ? Signed(*row.per_minute) : "", DescribeRow(row)),
               Look::kPlain);
  }
  if (processes > 0)
    page.Add(absl::StrCat(view.processes.size(), " processes, by what each has resident"),
             Look::kHeading);
  for (size_t i = 0; i < processes; ++i) {
    const LiveView::Member& process = view.processes[i];
    page.Add(absl::StrFormat(" %9s  %s (%d)", FormatBytes(process.resident), process.label,
                             process.pid));
  }
  page.Add(DescribeFindingCount(view.findings.size(), 0) + (view.is_running ? " so far" : ""),
           Look::kHeading);
  const size_t first_finding =
      FirstShown(chosen - view.rows.size(), view.findings.size(), findings);
  for (size_t i = first_finding; i < first_finding + findings; ++i)
    add_choice(view.rows.size() + i, DescribeInShort(view.findings[i]), Look::kFinding);
  while (choice && page.size() + last_lines < screen.height) page.Add("");
  if (!view.notice.empty()) page.Add(view.notice);
  if (choice)
    page.Add(absl::StrCat("Up/Down choose  Enter open  ", view.is_running ? "s snapshot  " : "",
                          "q quit"),
             Look::kHeading);
  std::vector<ScreenLine> lines = page.Finish();
  lines.resize(std::min(lines.size(), screen.height));
  return lines;
}

std::vector<ScreenLine> LayOutDetails(const LiveView& view, Screen screen, size_t choice) {
  Page page(screen);
  if (choice >= view.rows.size()) {
    const analysis::Finding& finding = view.findings.at(choice - view.rows.size());
    const std::vector<std::string> lines =
        absl::StrSplit(RenderFindings({finding}, SIZE_MAX), '\n', absl::SkipEmpty());
    constexpr size_t kLabel = 13;
    page.AddWrapped("", lines.at(0).substr(3));
    for (const std::string& line : std::span(lines).subspan(1))
      page.AddWrapped(line.substr(2, kLabel - 2), line.substr(std::min(kLabel, line.size())));
    if (!finding.sites.empty()) AddStack(page, finding.sites[0]);
    return page.Finish();
  }
  const LiveView::Row& row = view.rows[choice];
  page.Add(absl::StrCat(FormatBytes(row.bytes), "  ", row.title), Look::kHeading);
  if (row.per_minute) page.AddWrapped(" change    ", Signed(*row.per_minute) + " a minute");
  for (const std::string& path : row.largest.holders) page.AddWrapped(" held by   ", path);
  for (const analysis::AccountRow::Part& part : row.largest.parts)
    page.AddWrapped(" of which  ", absl::StrCat(FormatBytes(part.bytes), " ", part.name));
  for (const analysis::Site& site : row.largest.sites)
    page.AddWrapped(" made at   ", absl::StrCat(DescribePlace(site), "  ", site.source));
  if (!row.largest.sites.empty()) AddStack(page, row.largest.sites[0]);
  if (row.largest.holders.empty() && row.largest.sites.empty())
    page.Add(" No holder or line is known for it.");
  return page.Finish();
}

}  // namespace whoholds::report
