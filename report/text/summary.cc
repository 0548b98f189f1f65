#include "report/text/summary.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "analysis/policy.h"
#include "analysis/tables/effort.h"
#include "report/account_words.h"
#include "report/finding_words.h"
#include "report/gpu_words.h"
#include "report/text/text.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

constexpr size_t kWidth = 100;
constexpr size_t kMostFindings = 3;
constexpr size_t kMostFiles = 4;
constexpr size_t kMostProcesses = 5;
constexpr size_t kMostGaps = 8;
constexpr size_t kMostNames = 3;
constexpr size_t kMostHolders = 4;
constexpr size_t kMostPins = 2;
constexpr size_t kMostAccountLines = 8;

template <typename T>
std::span<const T> First(const std::vector<T>& items, size_t most) {
  return {items.data(), std::min(items.size(), most)};
}

void AddLine(std::string& out, const std::string& line) {
  absl::StrAppend(&out, absl::StripTrailingAsciiWhitespace(Printable(line)), "\n");
}

// Wraps prose, and indents its later lines as deep as `lead` is long.
void AddProse(std::string& out, const std::string& lead, const std::string& prose,
              size_t width = kWidth) {
  if (prose.empty()) return;
  const std::vector<std::string> words = absl::StrSplit(prose, ' ', absl::SkipEmpty());
  std::string line = lead;
  for (const std::string& word : words) {
    if (line.size() > lead.size() && line.size() + word.size() > width) {
      AddLine(out, line);
      line.assign(lead.size(), ' ');
    }
    absl::StrAppend(&line, word, " ");
  }
  AddLine(out, line);
}

std::string Label(const std::string& label) { return absl::StrFormat("   %-9s ", label); }

// Minified or generated source may have lines of any length.
std::string Shorten(std::string source) {
  absl::StripAsciiWhitespace(&source);
  if (source.size() <= kWidth) return source;
  size_t end = kWidth;
  while (end > 0 && (static_cast<unsigned char>(source[end]) & 0xC0U) == 0x80) --end;
  return source.substr(0, end) + "...";
}

std::string ListSome(const std::vector<std::string>& names, uint64_t omitted) {
  const uint64_t more = SaturatingSub(names.size(), kMostNames) + omitted;
  return absl::StrCat(absl::StrJoin(First(names, kMostNames), ", "),
                      more > 0 && !names.empty() ? absl::StrCat(" and ", more, " more") : "");
}

void AddFinding(std::string& out, size_t number, const analysis::Finding& finding,
                const FileNames& names, size_t width = kWidth) {
  AddLine(out, absl::StrFormat("%d. %s  %s  %s", number, DescribeKind(finding),
                               FormatBytes(finding.bytes), DescribeCircumstances(finding)));
  for (const analysis::Site& site : finding.sites) {
    AddLine(out, absl::StrCat(Label(NameOf(site.role)), DescribePlace(site), "  ",
                              Shorten(site.source)));
  }
  const std::vector<std::string> sides = HeldSides(finding);
  for (size_t i = 0; i < std::min(finding.holders.size(), kMostHolders); ++i) {
    AddLine(out, absl::StrCat(Label("held by"), finding.holders[i],
                              sides[i].empty() ? "" : " (the " + sides[i] + ")"));
  }
  if (const uint64_t more =
          SaturatingSub(finding.holders.size(), kMostHolders) + finding.omitted.holders;
      more > 0)
    AddLine(out, absl::StrCat(Label(""), "and ", more, " more"));
  AddProse(out, Label("cut"), DescribeCut(finding), width);
  std::vector<std::string> files(finding.files.size());
  std::ranges::transform(finding.files, files.begin(),
                         [&](const std::string& path) { return names.Of(path); });
  if (!files.empty()) AddLine(out, Label("file") + ListSome(files, finding.omitted.files));
  if (finding.view_commit > 0) {
    AddLine(out, absl::StrCat(Label("commit"), "the copy-on-write view is charged ",
                              FormatBytes(finding.view_commit), " on top of the copy"));
  }
  AddProse(out, Label("tensors"), ListSome(finding.tensors, finding.omitted.tensors), width);
  const analysis::Words words = WordsOf(finding);
  AddProse(out, Label(NameOf(finding.level)), words.evidence, width);
  AddProse(out, Label("fix"), words.advice, width);
  AddProse(out, Label("saves"), DescribeSaving(finding), width);
}

void AddFindings(std::string& out, const std::vector<analysis::Finding>& findings,
                 const FileNames& names) {
  size_t shown = 0;
  for (const analysis::Finding& finding : First(findings, kMostFindings)) {
    out += "\n";
    AddFinding(out, ++shown, finding, names);
  }
  if (shown < findings.size()) {
    absl::StrAppend(&out, "\n", Count(findings.size() - shown, "more finding"),
                    " in the report.\n");
  }
}

void AddAccount(std::string& out, const analysis::Report& report) {
  if (report.account.empty()) return;
  out += "\n";
  AddLine(out, absl::StrFormat(
                   "At the peak%s, after %.1f s%s:", report.devices.empty() ? "" : " in RAM",
                   report.peak_seconds,
                   report.peak_site ? ", reached in " + DescribePlace(*report.peak_site) : ""));
  out += RenderAccount(report.account, kMostAccountLines);
}

void AddGpuAccount(std::string& out, const std::vector<analysis::AccountRow>& account,
                   const std::optional<analysis::Fragmentation>& fragmentation,
                   bool explains_cache) {
  out += RenderAccount(account, kMostAccountLines);
  if (!fragmentation || !explains_cache) return;
  AddProse(out, Label("cache"), DescribeFragmentation(*fragmentation));
  for (const analysis::Fragmentation::Pin& pin : First(fragmentation->pins, kMostPins)) {
    if (pin.keeps < fragmentation->free / 8) break;
    AddLine(out, absl::StrCat(Label("pinning"), DescribePlace(pin.site), "  ",
                              Shorten(pin.site.source)));
    AddLine(out, Label("") + DescribePin(pin));
    for (const std::string& holder : First(pin.holders, 1)) AddLine(out, Label("held by") + holder);
  }
}

void AddOutOfMemory(std::string& out, const analysis::Report& report,
                    const analysis::OutOfMemory& failure) {
  AddLine(out,
          absl::StrCat(
              "whoholds: out of memory on ", failure.device, ": asked for ",
              FormatBytes(failure.requested), " with ", FormatBytes(failure.in_use), " in use and ",
              FormatBytes(failure.cached), " cached",
              failure.count > 1 ? absl::StrCat(" (the last of ", failure.count, " times)") : ""));
  AddLine(out, absl::StrCat(Label("asked at"), DescribePlace(failure.site), "  ",
                            Shorten(failure.site.source)));
  AddProse(out, Label("called by"), DescribeCallers(failure.site));
  if (report.exit.code == 0)
    AddLine(out, Label("then") + "the program went on, and ended with exit status 0");
  AddProse(out, Label("lacking"), DescribeLack(failure));
  const char* label = "fix";
  for (const std::string& advice : AdviceOnRefusal(report))
    AddProse(out, Label(std::exchange(label, "or")), advice);
  if (!failure.account.empty()) AddLine(out, "On " + failure.device + " at that moment:");
  AddGpuAccount(
      out, failure.account, failure.fragmentation,
      failure.facts.expandable_fits || failure.cached >= analysis::policy::kLeastFragmentation);
  out += "\n";
}

void AddCommit(std::string& out, const analysis::Commit& commit) {
  std::string text =
      absl::StrCat(commit.from_system ? "peak " : "at least ", FormatBytes(commit.peak));
  if (commit.copy_on_write > 0) {
    absl::StrAppend(&text, ", with ", FormatBytes(commit.copy_on_write),
                    " for copy-on-write views, read or not");
    const auto view =
        std::ranges::find(commit.lines, analysis::Memory::kFile, &analysis::Holder::memory);
    if (view != commit.lines.end())
      absl::StrAppend(&text, " (", DescribePlace(view->sites[0]), ")");
  }
  AddProse(out, "Commit charge: ", text + ".");
}

// The fullest GPU gets its account, unless an error has shown it already.
void AddDevices(std::string& out, const analysis::Report& report) {
  constexpr size_t kMostDevices = 8;
  const std::vector<analysis::Device>& devices = report.devices;
  if (devices.empty()) return;
  const bool has_hosts = devices.front().host != devices.back().host;
  const auto add_line = [&](const analysis::Device& device, const char* ending) {
    std::string text = "peak " + FormatBytes(device.peak);
    if (device.in_tensors + device.cached > 0) {
      absl::StrAppend(&text, ", with ", FormatBytes(device.in_tensors), " in tensors and ",
                      FormatBytes(device.cached), " cached");
    }
    if (device.polled) {
      absl::StrAppend(&text, "; the driver counts ", FormatBytes(device.polled->remainder), " more",
                      device.polled->whole_device ? ", other processes included" : "");
    }
    AddProse(out, device.name + (has_hosts ? " on " + device.host : "") + ": ", text + ending);
  };
  const analysis::Device& fullest = *std::ranges::max_element(devices, {}, &analysis::Device::peak);
  const bool has_account = !fullest.account.empty() &&
                           !(report.out_of_memory && report.out_of_memory->device == fullest.name);
  out += "\n";
  add_line(fullest, has_account ? ":" : ".");
  if (has_account) {
    AddGpuAccount(out, fullest.account, fullest.fragmentation,
                  fullest.fragmentation &&
                      fullest.fragmentation->free >=
                          std::max(analysis::policy::kNotableFragmentation.Of(fullest.peak),
                                   analysis::policy::kLeastFragmentation));
  }
  for (const analysis::Device& device : First(devices, kMostDevices)) {
    if (&device != &fullest) add_line(device, ".");
  }
}

void AddSharedRam(std::string& out, const std::vector<analysis::Device>& devices) {
  if (devices.empty()) return;
  const analysis::Device& most =
      *std::ranges::max_element(devices, {}, &analysis::Device::peak_with_host);
  if (!most.peak_with_host) return;
  AddLine(out, absl::StrCat(most.name, " shares the host's RAM, where the two together peak at ",
                            FormatBytes(*most.peak_with_host), "."));
}

bool IsAboutNewerVersion(const analysis::Coverage& row) {
  return row.what == recording::kNewerPython || row.what == recording::kNewerTorch;
}

// All that follows may lack something, so this comes first.
void AddNewerVersions(std::string& out, const std::vector<analysis::Coverage>& coverage) {
  for (const analysis::Coverage& row : coverage) {
    if (IsAboutNewerVersion(row)) AddProse(out, "whoholds: ", row.why + ".");
  }
}

void AddFiles(std::string& out, const std::vector<analysis::FileUse>& files,
              const FileNames& names) {
  if (files.empty()) return;
  size_t width = 4;
  for (const analysis::FileUse& file : First(files, kMostFiles)) {
    width = std::max(width, names.Of(file.path).size());
  }
  const auto add_row = [&](const auto&... cells) {
    AddLine(out, absl::StrFormat("%-*s  %-17s %9s %9s %9s %6s", static_cast<int>(width), cells...));
  };
  out += "\n";
  add_row("File", "access", "used", "mapped", "copied", "peak");
  for (const analysis::FileUse& file : First(files, kMostFiles)) {
    add_row(names.Of(file.path), NameOf(file.access), FormatBytes(file.used),
            FormatBytes(file.mapped), FormatBytes(file.copied),
            absl::StrFormat("%.2fx", file.peak_ratio));
    for (const std::string& note : file.notes) AddProse(out, "   ", note);
  }
  if (files.size() > kMostFiles) {
    AddLine(out, Count(files.size() - kMostFiles, "more file") + " in the report.");
  }
}

void AddScopes(std::string& out, const std::vector<analysis::ScopeUse>& scopes) {
  std::vector<std::string> parts;
  for (const analysis::ScopeUse& scope : First(scopes, kMostFiles)) {
    if (scope.at_peak > 0) parts.push_back(scope.name + " " + FormatBytes(scope.at_peak));
  }
  AddProse(out, "At the peak, by scope: ", absl::StrJoin(parts, ", "));
}

// A pool kills its workers as a matter of course, so a kill is news only if the run did not
// succeed.
void AddUnfinished(std::string& out, const analysis::Report& report) {
  using analysis::ProcessState;
  if (report.unfinished.empty()) return;
  const analysis::Unfinished& process = report.unfinished.front();
  if (process.state != ProcessState::kOomKilled && report.exit.code == 0) return;
  out += "\n";
  AddLine(out,
          absl::StrCat(process.label, " (pid ", process.pid, ") ",
                       process.state == ProcessState::kOomKilled ? "was ended by the OOM killer"
                       : process.state == ProcessState::kKilled  ? "was killed"
                                                                 : "was last seen",
                       process.limit != 0 ? " near a limit of " + FormatBytes(process.limit) : "",
                       ", with ", Count(process.live_blocks, "live block")));
  for (const analysis::Holder& line : First(process.live, kMostNames)) {
    AddLine(out, absl::StrCat(Label(FormatBytes(line.bytes)), DescribePlace(line.sites[0]), "  ",
                              Shorten(line.sites[0].source)));
  }
  for (const analysis::Holder& row : First(process.holders, 2)) {
    if (!row.holders.empty())
      AddLine(out,
              absl::StrCat(Label("held by"), row.holders[0], " (", FormatBytes(row.bytes), ")"));
  }
}

void AddProcesses(std::string& out, const analysis::Report& report) {
  std::vector<const analysis::Process*> largest;
  for (const analysis::Process& process : report.processes) {
    if (process.most.pss > report.peak.HostTotal() / 50) largest.push_back(&process);
  }
  if (largest.size() < 2) return;
  std::ranges::stable_sort(largest, std::greater(),
                           [](const auto* each) { return each->most.pss; });
  const auto add_row = [&](const auto&... cells) {
    AddLine(out, absl::StrFormat("%-28s %9s %9s %9s %9s %9s", cells...));
  };
  out += "\n";
  add_row("Process", "peak RSS", "peak USS", "base PSS", "peak PSS", "final PSS");
  for (const analysis::Process* each : First(largest, kMostProcesses)) {
    add_row(each->label, FormatBytes(each->most.rss), FormatBytes(each->most.uss),
            FormatBytes(each->base.pss), FormatBytes(each->most.pss), FormatBytes(each->last.pss));
  }
  if (largest.size() > kMostProcesses)
    AddLine(out, absl::StrCat(report.processes.size() - kMostProcesses, " more in the report."));
  size_t shown = 0;
  for (const analysis::RankPeak& rank : report.ranks) {
    if (!rank.differs.empty() && ++shown <= kMostNames)
      AddLine(out,
              absl::StrCat("Rank ", rank.rank, " on ", rank.host, " differs: ", rank.differs, "."));
  }
}

void AddGaps(std::string& out, const analysis::Report& report) {
  std::vector<std::string> gaps;
  std::vector<std::string> skipped;
  for (const analysis::Coverage& row : report.coverage) {
    // A pool kills its workers as a matter of course.
    if (row.what == "ending" && report.exit.code == 0 &&
        std::ranges::none_of(report.unfinished, [](const auto& each) {
          return each.state != analysis::ProcessState::kKilled;
        }))
      continue;
    if (row.observed || row.is_moot || IsAboutNewerVersion(row) ||
        analysis::IsRefusal(row, recording::Refusal::kRoutine))
      continue;
    if (analysis::IsRefusal(row, recording::Refusal::kNotable)) {
      skipped.push_back(row.what);
    } else {
      gaps.push_back(absl::StrCat(row.what, " (", row.why, ")"));
    }
  }
  if (!skipped.empty()) {
    gaps.push_back(absl::StrCat(
        absl::StrJoin(skipped, ", "),
        " (partly skipped, which may hide a finding; a higher --snapshot-budget allows more)"));
  }
  std::string text = absl::StrJoin(First(gaps, kMostGaps), "; ");
  if (gaps.size() > kMostGaps) absl::StrAppend(&text, "; ", gaps.size() - kMostGaps, " more");
  if (!gaps.empty()) AddProse(out, "Not observed: ", text + ".");
}

}  // namespace

std::string RenderFindings(const std::vector<analysis::Finding>& findings, size_t width) {
  std::string out;
  const FileNames names(findings);
  for (size_t i = 0; i < findings.size(); ++i) AddFinding(out, i + 1, findings[i], names, width);
  return out;
}

std::string RenderAccount(const std::vector<analysis::AccountRow>& account, size_t most) {
  std::string out;
  for (const std::string& line : AccountLines(account, most)) AddLine(out, line);
  return out;
}

std::string RenderSummary(const analysis::Report& report, uint64_t suppressed,
                          const std::string& page) {
  std::string out;
  AddNewerVersions(out, report.coverage);
  if (report.out_of_memory) AddOutOfMemory(out, report, *report.out_of_memory);
  // "No findings" would claim that something was examined.
  const bool recorded = !report.processes.empty();
  AddLine(out, recorded ? absl::StrCat("whoholds: peak ", DescribePeak(report.peak), "; ",
                                       DescribeFindingCount(report.findings.size(), suppressed))
                        : "whoholds: nothing was recorded");
  if (report.commit) AddCommit(out, *report.commit);
  if (report.exit.signal || report.exit.code.value_or(0) != 0) {
    AddLine(out, absl::StrCat("The program ended with ", DescribeExit(report.exit), "."));
  }
  AddSharedRam(out, report.devices);
  const size_t headline = out.size();
  AddUnfinished(out, report);
  const FileNames names(report.findings, report.files);
  AddFindings(out, report.findings, names);
  AddDevices(out, report);
  AddAccount(out, report);
  AddFiles(out, report.files, names);
  AddProcesses(out, report);
  if (out.size() > headline) out += "\n";
  AddScopes(out, report.scopes);
  AddGaps(out, report);
  if (!page.empty()) AddLine(out, "Report: " + page);
  return out;
}

}  // namespace whoholds::report
