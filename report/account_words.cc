#include "report/account_words.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "analysis/heap/holder_paths.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

using analysis::AccountRow;
using analysis::Detail;
using analysis::HolderRole;
using analysis::Sort;

constexpr size_t kMostNamedParts = 3;
constexpr size_t kLongestDetail = 80;
constexpr size_t kWidthOfLine = 100;

// Keeps the start, and so many bytes of the end. It cuts between two characters.
std::string Abridged(const std::string& text, size_t most, size_t end_size) {
  if (text.size() <= most) return text;
  const auto start_of = [&](size_t at) {
    while (at > 0 && (static_cast<unsigned char>(text[at]) & 0xC0U) == 0x80) --at;
    return at;
  };
  return absl::StrCat(text.substr(0, start_of(most - end_size - 3)), "...",
                      text.substr(start_of(text.size() - end_size)));
}

std::string TitleOfRole(HolderRole role) {
  switch (role) {
    case HolderRole::kSavedForBackward:
      return "activations saved for backward";
    case HolderRole::kUnreachable:
      return "garbage that waits for Python's collector";
    case HolderRole::kBatch:
      return "input batches";
    case HolderRole::kBuffers:
      return "modules' buffers";
    default:
      return NameOf(role);
  }
}

std::string NameOfKeeper(const AccountRow& row) {
  if (row.name == "glibc") return "glibc's malloc";
  if (row.name == "pymalloc") return "Python's allocator";
  return row.name.empty() ? "an allocator" : row.name;
}

std::string TitleOnGpu(const AccountRow& row) {
  if (row.role == HolderRole::kWorkspace)
    return row.name == "nccl"    ? "buffers of NCCL"
           : row.name == "torch" ? "workspaces that torch keeps for cuBLAS and the like"
                                 : "workspace of " + row.name;
  switch (row.what) {
    case Sort::kBlocks:
      if (row.detail == Detail::kEarlier)
        return "tensors that no Python object leads to, from before watching began";
      if (row.role != HolderRole::kNone) return TitleOfRole(row.role);
      if (row.is_folded) return "other blocks";
      return row.detail == Detail::kDriver ? "blocks from the driver" : "tensors";
    case Sort::kFreed:
      if (row.detail == Detail::kGraphs) return "free in the private pools of CUDA graphs";
      return row.detail == Detail::kPluggable ? "free in the segments of a pluggable allocator"
                                              : "free in torch's cache";
    case Sort::kPool:
      return row.name.empty() ? "libraries' pools" : "the pool of " + row.name;
    case Sort::kRuntime:
      if (row.detail == Detail::kOthers) return "the CUDA context, its kernels, and other programs";
      return row.detail == Detail::kEarlier
                 ? "the CUDA context, its kernels, and what else was there before watching began"
                 : "the CUDA context and its kernels";
    default:
      return "unknown";
  }
}

std::string TitleOfSort(const AccountRow& row, const FileNames& names) {
  const std::string of = row.name.empty() || row.imported ? "" : " of " + row.name;
  switch (row.what) {
    case Sort::kBlocks:
      if (row.role != HolderRole::kNone) return TitleOfRole(row.role);
      if (row.memory == analysis::Memory::kPinned) return "pinned memory";
      return (row.memory == analysis::Memory::kShared ? "shared memory" : "large blocks") + of;
    case Sort::kObjects:
      return "Python objects";
    case Sort::kSmallBlocks:
      return "small blocks" + of;
    case Sort::kFreed:
      return absl::StrCat(
          row.role == HolderRole::kNone ? "freed" : TitleOfRole(row.role) + ", now freed",
          ", but kept by ", NameOfKeeper(row));
    case Sort::kPool:
      return of.empty() ? "a private pool" : "the private pool" + of;
    case Sort::kFile:
      return absl::StrCat(
          row.role != HolderRole::kNone ? TitleOfRole(row.role) + " in " : "",
          row.memory == analysis::Memory::kPrivate ? "changed pages of " : "",
          row.name.empty() ? "mapped files"
                           : "mapped file " + Abridged(names.Of(row.name), kLongestDetail / 2, 12));
    case Sort::kRuntime:
      if (row.detail == Detail::kStacks) return "threads' stacks";
      return (row.memory == analysis::Memory::kPrivate ? "static data" : "code") +
             (of.empty() ? " of other libraries" : of);
    case Sort::kOwn:
      return "whoholds itself";
    default:
      return "unknown";
  }
}

// Rows that a reader thinks of as one.
struct Line {
  std::string title;
  const AccountRow* largest = nullptr;
  uint64_t bytes = 0;
  std::map<std::string, uint64_t> parts;
  bool is_of_one_process = true;
};

bool IsLibraries(const AccountRow& row) {
  return row.memory != analysis::Memory::kDevice && (row.imported || row.what == Sort::kRuntime);
}

// It has no line number, so that it holds in an edited program too.
std::string Identity(const AccountRow& row) {
  if (IsLibraries(row) || row.role != HolderRole::kNone || row.what == Sort::kFile ||
      row.what == Sort::kFreed)
    return "";
  if (!row.holders.empty())
    return analysis::WithoutIndices(row.holders[0].substr(0, row.holders[0].rfind(" -> ")));
  if (row.sites.empty()) return "";
  const analysis::Site& site = row.sites[0];
  return site.source.empty() ? DescribePlace(site)
                             : std::string(absl::StripAsciiWhitespace(site.source));
}

// That of a row with a role, if the row goes by it and not by its line. The path to one tensor of
// many says no more than its start.
std::string RootOfRole(const AccountRow& row) {
  if (IsLibraries(row) || row.holders.empty() || row.role == HolderRole::kNone ||
      row.role == HolderRole::kSavedForBackward || row.role == HolderRole::kGradients)
    return "";
  return row.holders[0].substr(0, row.holders[0].find(" -> "));
}

std::vector<Line> JoinRows(std::span<const AccountRow> account, bool by_variable) {
  std::map<std::pair<std::string, std::string>, Line> by_title;
  for (const AccountRow& row : account) {
    const std::string title =
        IsLibraries(row) ? "libraries' code and imports" : TitleOf(row, account);
    Line& line = by_title[{title, Identity(row) + (by_variable ? RootOfRole(row) : "")}];
    if (line.largest == nullptr) line = {title, &row, 0, {}};
    line.bytes += row.bytes;
    line.is_of_one_process &= row.process == line.largest->process;
    if (IsLibraries(row) && !row.name.empty()) line.parts[row.name] += row.bytes;
    for (const auto& [name, bytes] : row.parts) line.parts[name] += bytes;
  }
  std::vector<Line> lines;
  lines.reserve(by_title.size());
  for (auto& [key, line] : by_title) lines.push_back(std::move(line));
  std::ranges::stable_sort(lines, std::greater(), &Line::bytes);
  return lines;
}

std::string PartsText(const Line& line, size_t room) {
  std::multimap<uint64_t, std::string, std::greater<>> largest;
  for (const auto& [name, bytes] : line.parts) largest.emplace(bytes, name);
  std::vector<std::string> texts;
  for (const auto& [bytes, name] : largest) {
    if (texts.size() == kMostNamedParts || bytes < line.bytes / 50) break;
    const bool needs_size = line.largest->what != Sort::kObjects || IsLibraries(*line.largest);
    const std::string text =
        needs_size && largest.size() > 1 ? absl::StrCat(name, " ", FormatBytes(bytes)) : name;
    if (text.size() + 3 > room) break;
    room -= text.size() + 2;
    texts.push_back(text);
  }
  return texts.empty() ? "" : absl::StrCat(" (", absl::StrJoin(texts, ", "), ")");
}

// Who holds it, or else the line that made it.
std::string Whereabouts(const AccountRow& row) {
  if (IsLibraries(row)) return "";
  const std::string path =
      row.role == HolderRole::kNone && !row.holders.empty() ? row.holders[0] : RootOfRole(row);
  if (!path.empty()) {
    const std::string when =
        row.holders_seconds ? absl::StrFormat(" (seen at %.1f s)", *row.holders_seconds) : "";
    return Abridged("held by " + path, kLongestDetail - std::min(when.size(), kLongestDetail / 4),
                    kLongestDetail / 4) +
           when;
  }
  if (row.sites.empty()) return "";
  return Abridged(absl::StrCat(row.what == Sort::kPool    ? "grew under "
                               : row.what == Sort::kFreed ? "was used by "
                                                          : "",
                               DescribePlace(row.sites[0]), "  ",
                               absl::StripAsciiWhitespace(row.sites[0].source)),
                  kLongestDetail, 0);
}

}  // namespace

std::string TitleOf(const AccountRow& row, std::span<const AccountRow> account) {
  if (row.memory == analysis::Memory::kDevice) return TitleOnGpu(row);
  std::vector<analysis::FileUse> files;
  for (const AccountRow& each : account) {
    if (each.what == Sort::kFile) files.push_back({.path = each.name});
  }
  std::string title = TitleOfSort(row, FileNames({}, files));
  // Of such copies, the sum is known far better than the sort.
  if (row.detail == Detail::kInherited && row.estimated && row.holders.empty() &&
      row.sites.empty() && row.parts.empty() && !row.imported)
    return "memory copied after a fork";
  if (row.imported && row.name == "Python")
    return title + " from starting Python and importing its standard library";
  if (row.imported)
    return absl::StrCat(title, " from importing ", row.name.empty() ? "other packages" : row.name);
  if (row.detail == Detail::kEarlier) title += " from before watching began";
  if (row.detail == Detail::kInherited)
    title += row.what == Sort::kUnknown ? ", or shared with its parent" : " copied after a fork";
  return row.is_folded && row.what <= Sort::kSmallBlocks ? "other " + title : title;
}

std::vector<JoinedRow> JoinAccount(std::span<const AccountRow> account) {
  const bool has_processes = std::ranges::any_of(account, [&](const AccountRow& row) {
    return !row.process.empty() && row.process != account[0].process;
  });
  std::vector<JoinedRow> rows;
  for (const Line& line : JoinRows(account, true)) {
    const AccountRow& largest = *line.largest;
    const bool names_process = has_processes && line.is_of_one_process && !largest.process.empty();
    const std::string where = names_process ? " in " + largest.process : "";
    const size_t room = SaturatingSub(kLongestDetail + 3, line.title.size() + where.size());
    rows.push_back({.key = line.title + Identity(largest) + RootOfRole(largest),
                    .title = line.title + PartsText(line, room) + where,
                    .whereabouts = Whereabouts(largest),
                    .bytes = line.bytes,
                    .largest = &largest});
  }
  return rows;
}

std::vector<std::string> AccountLines(std::span<const AccountRow> account, size_t most) {
  uint64_t total = 0;
  for (const AccountRow& row : account) total += row.bytes;
  std::vector<std::string> texts;
  const auto add = [&](uint64_t bytes, const std::string& title, const std::string& more) {
    texts.push_back(absl::StrFormat("%10s %3.0f%%  %s", FormatBytes(bytes),
                                    100.0 * static_cast<double>(bytes) / static_cast<double>(total),
                                    title));
    if (more.empty()) return;
    if (texts.back().size() + 2 + more.size() <= kWidthOfLine)
      return absl::StrAppend(&texts.back(), ": ", more);
    texts.push_back(std::string(19, ' ') + more);
  };
  uint64_t rest = total;
  size_t shown = 0;
  for (const JoinedRow& row : JoinAccount(account)) {
    const bool is_unknown = row.largest->what == Sort::kUnknown;
    if (row.bytes <= total / 100 || (shown + 1 >= most && !is_unknown)) continue;
    add(row.bytes, row.title, row.whereabouts);
    rest -= row.bytes;
    ++shown;
  }
  if (rest > 0) add(rest, "in smaller rows", "");
  return texts;
}

std::vector<AccountChange> CompareAccounts(const analysis::Report& before,
                                           const analysis::Report& after) {
  if (before.account.empty() || after.account.empty()) return {};
  std::map<std::string, AccountChange> by_title;
  const auto add = [&](std::span<const AccountRow> account, const std::string& place,
                       uint64_t AccountChange::* side) {
    for (const Line& line : JoinRows(account, false)) {
      const std::string identity = Identity(*line.largest);
      by_title[absl::StrCat(place, line.title, identity.empty() ? "" : ": ",
                            Abridged(identity, kLongestDetail, 0))].*
          side += line.bytes;
    }
  };
  for (const auto& [report, side] :
       {std::pair(&before, &AccountChange::before), std::pair(&after, &AccountChange::after)}) {
    add(report->account, "", side);
    for (const analysis::Device& device : report->devices)
      add(device.account, device.name + ": ", side);
  }
  std::vector<AccountChange> changes;
  changes.reserve(by_title.size());
  for (const auto& [title, change] : by_title)
    changes.push_back({title, change.before, change.after});
  std::ranges::stable_sort(changes, std::greater(), [](const AccountChange& change) {
    return std::max(change.before, change.after) - std::min(change.before, change.after);
  });
  return changes;
}

}  // namespace whoholds::report
