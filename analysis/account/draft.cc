#include "analysis/account/draft.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "analysis/account/origins.h"
#include "analysis/heap/dominators.h"
#include "analysis/policy.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostRowSites = 3;
constexpr size_t kMostParts = 8;
// Smaller or further rows fold into one for each sort.
constexpr size_t kMostAccountRows = 44;
constexpr uint64_t kNarrowestRow = 1000;  // A share of the peak.

// The library that a reader would look for. The system's and the interpreter's say nothing.
std::string LibraryName(Run& run, const Recording& image, const Share& share) {
  if (share.sort == Sort::kFile) return share.path;
  const bool is_pool = share.sort == Sort::kPool;
  const std::string path = is_pool ? share.path : CallingLibrary(run, {&image, share.stack});
  if (recording::IsInInstalledPackage(path)) return PackageOf(path);
  if (std::string package = run.user_code().PackageOf(path); !package.empty()) return package;
  // In the user's own executable, the line says all.
  const bool is_executable =
      !is_pool && !absl::StrContains(path, ".so") && !absl::EndsWithIgnoreCase(path, ".dll");
  const bool says_nothing = is_executable || known::IsInterpreter(path) ||
                            recording::IsInstalledPython(path) ||
                            (!is_pool && known::LibraryIs(path, known::kForeignCalls));
  return says_nothing ? "" : std::string(known::FileNameOf(path));
}

}  // namespace

uint64_t Scaled(uint64_t bytes, uint64_t part, uint64_t whole) {
  if (part == whole) return bytes;
  const double share = whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
  return static_cast<uint64_t>(std::min(share * static_cast<double>(bytes), 0x1p62));
}

void Draft::Add(StackRef stack, uint64_t bytes) {
  row.bytes += bytes;
  if (stack.id != recording::StackId{}) stacks[stack] += bytes;
}

void Draft::Merge(const Draft& other) {
  if (row.holders.empty()) {
    row.holders = other.row.holders;
    row.holders_seconds = other.row.holders_seconds;
  }
  row.bytes += other.row.bytes;
  row.count += other.row.count;
  row.estimated |= other.row.estimated;
  for (const auto& [stack, bytes] : other.stacks) stacks[stack] += bytes;
  for (const auto& [name, bytes] : other.parts) parts[name] += bytes;
}

void Draft::Resize(uint64_t bytes) {
  for (auto& [stack, share] : stacks) share = Scaled(share, bytes, row.bytes);
  for (auto& [name, share] : parts) share = Scaled(share, bytes, row.bytes);
  row.estimated |= bytes + policy::kRunToRunNoise.Of(row.bytes) < row.bytes;
  row.bytes = bytes;
}

uint64_t BytesOf(const std::vector<Draft>& rows, Choice is_chosen) {
  uint64_t bytes = 0;
  for (const Draft& draft : rows) bytes += is_chosen(draft.row) ? draft.row.bytes : 0;
  return bytes;
}

Draft& DraftFor(Drafts& drafts, const AccountRow& like, const std::string& text) {
  const auto [entry, is_new] = drafts.try_emplace(
      {like.what, like.memory, like.detail, like.role, like.imported, like.name, text});
  if (is_new) entry->second.row = like;
  entry->second.row.estimated |= like.estimated;
  return entry->second;
}

void AddByLine(Run& run, const Recording& image, const Share& share, uint64_t bytes,
               Drafts& drafts) {
  if (bytes == 0) return;
  const StackRef stack{&image, share.stack};
  AccountRow like{.what = share.sort,
                  .memory = share.memory,
                  .detail = share.detail,
                  .estimated = share.is_estimate};
  std::optional<std::string> package = ImportedPackage(run, stack);
  // The interpreter makes its first objects before any line runs.
  if (share.sort == Sort::kObjects && share.stack != recording::StackId{} &&
      run.PythonFramesOf(stack).empty())
    package = "Python";
  like.imported = package && share.sort != Sort::kFile;
  like.name = like.imported ? package.value_or("") : LibraryName(run, image, share);
  std::string line;
  if (!like.imported && share.sort != Sort::kFile) {
    const auto [file, number, function] = run.LineOf(stack).Key();
    line = absl::StrCat(file, ":", number, ":", function);
  }
  DraftFor(drafts, like, line).Add(stack, bytes);
}

AccountRow Finish(Run& run, const Draft& draft) {
  AccountRow row = draft.row;
  for (const auto& [name, bytes] : draft.parts) {
    if (bytes > 0) row.parts.push_back({name, bytes});
  }
  std::ranges::stable_sort(row.parts, std::greater(), &AccountRow::Part::bytes);
  row.parts.resize(std::min(row.parts.size(), kMostParts));

  struct OfLine {
    uint64_t bytes = 0;
    std::pair<uint64_t, StackRef> largest;
  };
  std::map<LineKey, OfLine> by_line;
  for (const auto& [stack, bytes] : draft.stacks) {
    OfLine& line = by_line[run.LineOf(stack).Key()];
    if (line.bytes == 0 || bytes > line.largest.first) line.largest = {bytes, stack};
    line.bytes += bytes;
  }
  std::multimap<uint64_t, StackRef, std::greater<>> lines;
  for (const auto& [key, line] : by_line) lines.emplace(line.bytes, line.largest.second);
  for (const auto& [bytes, stack] : lines) {
    // Of much freed memory, nobody knows the last use.
    if (row.sites.size() == kMostRowSites || (row.what == Sort::kFreed && bytes < row.bytes / 8))
      break;
    row.sites.push_back(run.SiteOf(stack, SiteRole::kAllocated, !row.imported));
  }
  return row;
}

std::vector<AccountRow> FoldAndFinish(Run& run, std::vector<Draft> rows, uint64_t total) {
  std::ranges::stable_sort(rows, std::greater(),
                           [](const Draft& draft) { return draft.row.bytes; });
  std::vector<AccountRow> account;
  Drafts folded;
  for (const Draft& draft : rows) {
    const AccountRow& row = draft.row;
    if (row.bytes == 0) break;
    if (row.what == Sort::kUnknown ||
        (account.size() < kMostAccountRows && row.bytes >= total / kNarrowestRow)) {
      account.push_back(Finish(run, draft));
      continue;
    }
    Draft& rest = DraftFor(folded, {.what = row.what,
                                    .memory = row.memory,
                                    .imported = row.imported,
                                    .estimated = row.estimated,
                                    .is_folded = true,
                                    .pid = row.pid,
                                    .process = row.process});
    rest.row.bytes += row.bytes;
    if (!row.name.empty()) rest.parts[row.name] += row.bytes;
    if (rest.row.process != row.process)
      std::tie(rest.row.pid, rest.row.process) = std::pair(std::nullopt, "");
  }
  for (const auto& [key, draft] : folded) account.push_back(Finish(run, draft));
  std::ranges::stable_sort(account, std::greater(), &AccountRow::bytes);
  return account;
}

std::vector<Holder> HoldersAmong(Run& run, const Drafts& drafts, uint64_t least, size_t most) {
  std::multimap<uint64_t, const Draft*, std::greater<>> largest;
  for (const auto& [key, draft] : drafts) largest.emplace(draft.row.bytes, &draft);
  std::map<const Heap*, Dominators> dominators;
  std::vector<Holder> rows;
  for (const auto& [bytes, draft] : largest) {
    if (rows.size() == most || bytes < least) break;
    AccountRow row = Finish(run, *draft);
    if (row.sites.empty() || row.what == Sort::kFreed) continue;
    Holder& holder = rows.emplace_back(Holder{.bytes = bytes,
                                              .memory = row.memory,
                                              .sites = std::move(row.sites),
                                              .holders = std::move(row.holders),
                                              .count = row.count,
                                              .role = row.role});
    if (draft->heap == nullptr) continue;
    holder.freed_by_dropping =
        dominators.try_emplace(draft->heap, *draft->heap)
            .first->second.FreedByDropping(*draft->heap->PathTo(draft->block->node)[0]);
  }
  return rows;
}

}  // namespace whoholds::analysis
