#include "report/wording.h"

#include "analysis/run/cells.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "report/finding_words.h"

namespace whoholds::report {
namespace {

struct Unit {
  const char* name;
  uint64_t bytes;
};

Unit UnitFor(uint64_t bytes) {
  constexpr std::array<const char*, 7> kNames = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t power = 0;
  while (power + 1 < kNames.size() && bytes >> (10 * (power + 1)) != 0) ++power;
  return {kNames[power], uint64_t{1} << (10 * power)};
}

std::string InUnit(uint64_t bytes, Unit unit) {
  const double value = static_cast<double>(bytes) / static_cast<double>(unit.bytes);
  return absl::StrFormat("%.*f", unit.bytes == 1 || value >= 99.95 ? 0 : 1, value);
}

std::string FormatSeconds(double seconds) {
  if (seconds >= 7200) return absl::StrFormat("%.1f h", seconds / 3600);
  if (seconds >= 120) return absl::StrFormat("%.0f min", seconds / 60);
  if (seconds >= 0.1) return absl::StrFormat("%.*f s", seconds >= 10 ? 0 : 1, seconds);
  return absl::StrFormat("%.0f ms", std::max(1.0, seconds * 1000));
}

// Linux's numbers, whichever system writes the report.
const char* SignalName(int signal) {
  constexpr std::array kNames = {"Hangup",
                                 "Interrupt",
                                 "Quit",
                                 "Illegal instruction",
                                 "Trace/breakpoint trap",
                                 "Aborted",
                                 "Bus error",
                                 "Floating point exception",
                                 "Killed",
                                 "User defined signal 1",
                                 "Segmentation fault",
                                 "User defined signal 2",
                                 "Broken pipe",
                                 "Alarm clock",
                                 "Terminated"};
  if (signal >= 1 && signal <= static_cast<int>(kNames.size())) return kNames[signal - 1];
  if (signal == 24) return "CPU time limit exceeded";
  if (signal == 25) return "File size limit exceeded";
  return signal == 31 ? "Bad system call" : nullptr;
}

// The statuses with which Windows ends a process.
const char* StatusName(int64_t code) {
  switch (code) {
    case 0xC0000005:
      return "access violation";
    case 0xC0000006:
      return "a mapped file could not be read";
    case 0xC0000017:
      return "out of memory";
    case 0xC00000FD:
      return "stack overflow";
    case 0xC000012D:
      return "the commit limit was reached";
    case 0xC0000135:
      return "a DLL was not found";
    case 0xC000013A:
      return "Ctrl-C";
    case 0xC0000374:
      return "heap corruption";
    case 0xC0000409:
      return "aborted";
    default:
      return nullptr;
  }
}

std::string WithName(const std::string& number, const char* name) {
  return name != nullptr ? absl::StrCat(number, " (", name, ")") : number;
}

std::string ShellWord(const std::string& word) {
  const bool plain = !word.empty() && std::ranges::all_of(word, [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("%+,-./:=@_").find(c) != std::string::npos;
  });
  return plain ? word : absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

}  // namespace

const char* NameOfStage(const std::optional<analysis::Memory>& memory) {
  return memory ? NameOf(*memory) : "disk";
}

std::string FormatBytes(uint64_t bytes) {
  const Unit unit = UnitFor(bytes);
  return absl::StrCat(InUnit(bytes, unit), " ", unit.name);
}

std::string Count(uint64_t count, const std::string& noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string DescribePeak(const analysis::Peak& peak) {
  const Unit unit = UnitFor(peak.HostTotal());
  std::vector<std::string> parts;
  for (const auto& [bytes, name] :
       {std::pair{peak.private_bytes, "private"}, std::pair{peak.file, "file-backed (reclaimable)"},
        std::pair{peak.shared, "shared"}, std::pair{peak.pinned, "pinned"}}) {
    if (bytes == 0) continue;
    // In the total's unit, a small part would read "0.0".
    const bool tiny = bytes < unit.bytes / 10;
    parts.push_back(absl::StrCat(tiny ? FormatBytes(bytes) : InUnit(bytes, unit), " ", name));
  }
  std::string text = FormatBytes(peak.HostTotal());
  if (!parts.empty()) absl::StrAppend(&text, " = ", absl::StrJoin(parts, " + "));
  if (peak.device != 0) absl::StrAppend(&text, ", and ", FormatBytes(peak.device), " on devices");
  return text;
}

std::string DescribeFindingCount(uint64_t findings, uint64_t suppressed) {
  std::string text = findings == 0 ? "no findings" : Count(findings, "finding");
  if (suppressed != 0) absl::StrAppend(&text, ", ", suppressed, " suppressed");
  return text;
}

std::string DescribeKind(const analysis::Finding& finding) {
  return absl::StrReplaceAll(NameOf(finding.kind), {{"_", " "}});
}

std::string DescribeCircumstances(const analysis::Finding& finding) {
  std::vector<std::string> parts;
  if (std::string detail = WordsOf(finding).detail; !detail.empty())
    parts.push_back(std::move(detail));
  if (finding.memory != analysis::Memory::kPrivate) {
    parts.push_back(finding.device.empty() ? absl::StrCat("in ", NameOf(finding.memory), " memory")
                                           : "on " + finding.device);
  }
  if (finding.seconds > 0) parts.push_back("for " + FormatSeconds(finding.seconds));
  if (finding.at_peak) parts.emplace_back("at the peak");
  return absl::StrJoin(parts, ", ");
}

std::string DescribeCut(const analysis::Finding& finding) {
  if (finding.cut.empty() || finding.freed_by_cut == 0) return finding.cut;
  return absl::StrCat(finding.cut, ", which frees ", FormatBytes(finding.freed_by_cut));
}

std::string DescribeSaving(const analysis::Finding& finding) {
  const auto& [bytes, before, next] = finding.saving;
  if (before == 0) return "";
  const std::string peak = !finding.device.empty() ? finding.device + "'s peak"
                           : finding.memory == recording::Memory::kDevice ? "the GPUs' peak"
                                                                          : "peak";
  const bool is_named = !finding.device.empty() || finding.memory == recording::Memory::kDevice;
  const std::string line = next ? DescribePlace(*next) : "";
  const Unit unit = UnitFor(before);
  const uint64_t after = SaturatingSub(before, bytes);
  if (bytes < finding.at_refusal / 2)
    return FormatBytes(finding.at_refusal) + " at the request that was refused";
  if (bytes < finding.bytes / 16)
    return absl::StrCat("nothing at ", is_named ? "" : "the ", peak,
                        next ? ", which is set by " + line : "");
  return absl::StrCat(
      FormatBytes(bytes), ": ", peak, " ",
      UnitFor(after).bytes == unit.bytes ? InUnit(before, unit) : FormatBytes(before), " -> ",
      FormatBytes(after), next ? ", then set by " + line : "");
}

std::vector<std::string> HeldSides(const analysis::Finding& finding) {
  std::vector<std::string> sides;
  for (const std::string& path : finding.holders) {
    const auto side = finding.side_held.find(path);
    sides.emplace_back(side != finding.side_held.end() ? NameOf(side->second) : "");
  }
  return sides;
}

std::string DescribeExit(const analysis::Exit& exit) {
  if (exit.signal) return WithName(absl::StrCat("signal ", *exit.signal), SignalName(*exit.signal));
  if (exit.code >= int64_t{0xC0000000})
    return WithName(absl::StrFormat("exit status 0x%X", *exit.code), StatusName(*exit.code));
  return exit.code ? absl::StrCat("exit status ", *exit.code) : "an ending that was not seen";
}

std::string Signed(int64_t bytes) {
  if (bytes == 0) return "0";
  const auto size = static_cast<uint64_t>(bytes);
  return bytes < 0 ? "-" + FormatBytes(0 - size) : "+" + FormatBytes(size);
}

std::string DescribePlace(const analysis::Site& site) {
  if (const auto cell = analysis::CellOf(site.file); cell && site.line > 0)
    return absl::StrCat(std::string(*cell), ", line ", site.line);
  if (site.line > 0) return absl::StrCat(BaseName(site.file), ":", site.line);
  if (site.function.empty()) return site.file.empty() ? "an unknown place" : BaseName(site.file);
  return site.file.empty() ? site.function
                           : absl::StrCat(site.function, " in ", BaseName(site.file));
}

std::string DescribeCommand(std::span<const std::string> command) {
  return absl::StrJoin(command, " ",
                       [](std::string* out, const std::string& word) { *out += ShellWord(word); });
}

std::string BaseName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

FileNames::FileNames(std::span<const analysis::Finding> findings,
                     std::span<const analysis::FileUse> files) {
  for (const analysis::Finding& finding : findings) {
    for (const std::string& path : finding.files) paths_.push_back(path);
  }
  for (const analysis::FileUse& file : files) paths_.push_back(file.path);
}

FileNames::FileNames(std::span<const analysis::Paired<analysis::FileUse>> files) {
  for (const auto& file : files) paths_.push_back(file.Latest().path);
}

std::string FileNames::Of(const std::string& path) const {
  size_t shared = 0;  // The longest ending that another path has too.
  for (const std::string& other : paths_) {
    if (other == path) continue;
    const auto differs = std::mismatch(path.rbegin(), path.rend(), other.rbegin(), other.rend());
    shared = std::max(shared, static_cast<size_t>(differs.first - path.rbegin()));
  }
  if (shared == path.size()) return path;
  return path.substr(path.rfind('/', path.size() - shared - 1) + 1);
}

}  // namespace whoholds::report
